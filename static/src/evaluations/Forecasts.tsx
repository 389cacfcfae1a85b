import { Select } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { Chart } from "../charts/Chart";
import { ForecastChart } from "../charts/ForecastChart";
import { timeAxis } from "../charts/times";
import { formatNumber } from "../shell/format";
import { Section } from "../shell/Page";
import { Pager, usePaging } from "../shell/paging";
import { Loaded } from "../shell/states";
import { type EvaluatedHead, type Example, forecastsQuery, type Head } from "./queries";
import { QuantitySelects } from "./Residuals";
import { useView } from "./view";

/** Returns the time axis. With no time column a time is a row's number, which the page counts from 1. */
function axisOf(times: (string | number)[], { time }: Head) {
  return time === null
    ? timeAxis(
        times.map((row) => Number(row) + 1),
        "row",
      )
    : timeAxis(times, time);
}

/** Draws what was forecast for each time of a series, over what happened. */
export function Forecasts(subject: EvaluatedHead) {
  const { head } = subject;
  const { column, ahead, series, change } = useView();
  const paging = usePaging(400);
  const query = useQuery(forecastsQuery(subject, { column, ahead, series, ...paging.range }));
  const names = (query.data?.series ?? []).map((each, place) => ({
    value: String(place),
    label: Object.values(each).join(", "),
  }));
  const actions = (
    <>
      {names.length > 1 && (
        <Select
          w={130}
          aria-label="Series"
          searchable
          limit={200}
          data={names}
          value={String(series)}
          onChange={(series) => change({ series })}
        />
      )}
      <QuantitySelects head={head} />
    </>
  );
  return (
    <Section title="Forecasts over the history" actions={actions}>
      <Loaded query={query} what="the forecasts">
        {({ items, total }) => {
          const { x, ...axis } = axisOf(
            items.map(({ time }) => time),
            head,
          );
          return (
            <div>
              <Chart
                {...axis}
                title={column ?? head.columns[0] ?? ""}
                format={formatNumber}
                lines={[
                  { label: "actual", color: "muted", x, y: items.map(({ actual }) => actual) },
                  {
                    label: `forecast ${ahead} ahead`,
                    color: 0,
                    x,
                    y: items.map(({ predicted }) => predicted),
                    range: items.some(({ low }) => low != null)
                      ? [items.map(({ low }) => low ?? null), items.map(({ high }) => high ?? null)]
                      : undefined,
                  },
                ]}
              />
              <Pager paging={paging} total={total} />
            </div>
          );
        }}
      </Loaded>
    </Section>
  );
}

/** Draws one forecast, after its history and beside what happened. */
export function WindowCharts({ head, example }: { head: Head; example: Example }) {
  return head.columns.map((column, place) => {
    const own = (values: unknown) =>
      (values as number[]).filter((_, index) => index % head.columns.length === place);
    return (
      <ForecastChart
        key={column}
        title={column}
        axis={axisOf(example.times ?? [], head)}
        history={own(example.history)}
        forecast={own(example.predicted)}
        band={example.low ? [own(example.low), own(example.high)] : undefined}
        actual={own(example.actual)}
      />
    );
  });
}
