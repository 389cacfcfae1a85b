import { Select, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { Histogram } from "../charts/Histogram";
import { Plot, type Point, rangeOf } from "../charts/Plot";
import { formatCount, formatNumber, formatShare } from "../shell/format";
import { Section } from "../shell/Page";
import { Loaded } from "../shell/states";
import { describeRows } from "./actions";
import { type EvaluatedHead, type Head, residualsQuery } from "./queries";
import { useView } from "./view";

/** Chooses which column, and which step of a forecast, where there are several. */
export function QuantitySelects({ head: { columns, horizon } }: { head: Head }) {
  const { column, ahead, change } = useView();
  const steps = [...Array(horizon ?? 0).keys()].map((step) => ({
    value: String(step + 1),
    label: `${step + 1} ahead`,
  }));
  return (
    <>
      {columns.length > 1 && (
        <Select
          w={130}
          aria-label="Column"
          searchable
          limit={200}
          data={columns}
          value={column ?? columns[0]}
          onChange={(column) => change({ column })}
        />
      )}
      {steps.length > 1 && (
        <Select
          w={104}
          aria-label="Steps ahead"
          data={steps}
          value={String(ahead)}
          onChange={(ahead) => change({ ahead })}
        />
      )}
    </>
  );
}

export function Residuals(subject: EvaluatedHead) {
  const { evaluation, head } = subject;
  const { column, ahead, open } = useView();
  const query = useQuery(residualsQuery(subject, { column, ahead }));
  const title = `Errors in ${column ?? head.columns[0]}${head.horizon ? `, ${ahead} ahead` : ""}`;
  return (
    <Section title={title} actions={!head.horizon && <QuantitySelects head={head} />}>
      <Loaded query={query} what="the residuals">
        {({ points, histogram, mean, interval, metrics: { r2 = 0, rmse = 0 } }) => {
          const both = rangeOf(points.flatMap(({ actual, predicted }) => [actual, predicted]));
          const residuals = points.map(({ actual, predicted }): Point => [predicted, actual - predicted]);
          const guesses = rangeOf(points.map(({ predicted }) => predicted));
          const onPick = (index: number) => open(points[index]?.row ?? 0);
          return (
            <>
              <div className="plots">
                <Plot
                  title="Predicted against actual"
                  note={head.horizon ? "" : `R² ${formatNumber(r2)}`}
                  x={{ label: "Actual", range: both }}
                  y={{ label: "Predicted", range: both }}
                  guide={[
                    [both[0], both[0]],
                    [both[1], both[1]],
                  ]}
                  dots={points.map(({ actual, predicted }) => [actual, predicted])}
                  onPick={onPick}
                />
                <Plot
                  title="Residuals"
                  note={`RMSE ${formatNumber(rmse)}`}
                  x={{ label: "Predicted", range: guesses }}
                  y={{ label: "Actual − predicted", range: rangeOf(histogram.edges) }}
                  guide={[
                    [guesses[0], 0],
                    [guesses[1], 0],
                  ]}
                  dots={residuals}
                  onPick={onPick}
                />
              </div>
              {interval && (
                <Text size="sm">
                  The 80% interval held {formatCount(interval.held)} of {formatCount(evaluation.rows)} rows (
                  {formatShare(interval.held / evaluation.rows)}), with {formatCount(interval.below)} below it
                  and {formatCount(interval.above)} above. On average it is{" "}
                  {formatNumber(interval.mean_width)} wide.
                </Text>
              )}
              <Histogram label="Residuals" {...histogram} />
              <Text size="xs" c="dimmed">
                The residuals of all {describeRows(evaluation)}. On average it predicts{" "}
                {formatNumber(Math.abs(mean))} too {mean > 0 ? "little" : "much"}.{" "}
                {points.length < evaluation.rows &&
                  `The dots are ${formatCount(points.length)} of them: the worst, and a random sample. `}
                Click a dot to open its row.
              </Text>
            </>
          );
        }}
      </Loaded>
    </Section>
  );
}
