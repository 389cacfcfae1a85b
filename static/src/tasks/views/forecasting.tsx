import { Text } from "@mantine/core";
import { type AnswerPartProps, loneValue, type Prediction } from "../../checkpoints/Answer";
import { Forecasts, WindowCharts } from "../../evaluations/Forecasts";
import { Residuals } from "../../evaluations/Residuals";
import { SeriesTable } from "../../evaluations/SeriesTable";
import { formatNumber } from "../../shell/format";
import { Facts } from "../../shell/Page";
import type { TaskView } from "../registry";

const MAX_BRIEF_STEPS = 24;

function Steps({ target: { columns }, prediction: { value, low, high, times }, isBrief }: AnswerPartProps) {
  const at = (values: Prediction["value"], step: number, place: number) =>
    formatNumber([[values].flat()[step]].flat()[place] ?? 0);
  const band = (step: number, place: number) => `${at(low, step, place)} to ${at(high, step, place)}`;
  const hasBand = low !== undefined;
  if (!Array.isArray(value)) {
    return hasBand && <Text size="xs" c="dimmed">{`80% band: ${band(0, 0)}`}</Text>;
  }
  const text = (one: number | number[], step: number) =>
    [one]
      .flat()
      .map((each, place) =>
        [Array.isArray(one) && columns[place], formatNumber(each), hasBand && `(${band(step, place)})`]
          .filter(Boolean)
          .join(" "),
      )
      .join(", ");
  const shown = value.slice(0, isBrief ? MAX_BRIEF_STEPS : undefined);
  return (
    <>
      <Facts
        facts={shown.map((one, step) => [String(times?.[step] ?? `${step + 1} ahead`), text(one, step)])}
      />
      {hasBand && !isBrief && (
        <Text size="xs" c="dimmed">
          In brackets is the 80% band.
        </Text>
      )}
    </>
  );
}

export const view: TaskView = {
  label: "Forecasting",
  about: "The next values of a series.",
  order: 4,
  takesSeveral: true,
  isTimed: true,
  headline: loneValue,
  Answer: Steps,
  sections: { Forecasts, SeriesTable, Residuals },
  Example: WindowCharts,
};
