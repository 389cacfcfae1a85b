import { Text } from "@mantine/core";
import { type AnswerPartProps, loneValue } from "../../checkpoints/Answer";
import { answerFacts } from "../../evaluations/parts";
import { Residuals } from "../../evaluations/Residuals";
import { formatNumber } from "../../shell/format";
import { Facts } from "../../shell/Page";
import type { TaskView } from "../registry";

const MAX_BRIEF_VALUES = 24;

/** Formats one of several numbers, or a lone one. */
function at(values: unknown, place: number): string {
  return formatNumber(((Array.isArray(values) ? values[place] : values) as number | undefined) ?? 0);
}

function intervalAt({ low, high }: { low?: unknown; high?: unknown }, place: number): string | undefined {
  return low == null ? undefined : `${at(low, place)} to ${at(high, place)}`;
}

function withInterval(values: unknown, ends: { low?: unknown; high?: unknown }, place: number): string {
  const interval = intervalAt(ends, place);
  return at(values, place) + (interval ? ` (${interval})` : "");
}

function Estimates({ target: { columns }, prediction, isBrief }: AnswerPartProps) {
  const { value } = prediction;
  const interval = intervalAt(prediction, 0);
  if (!Array.isArray(value)) {
    return interval && <Text size="xs" c="dimmed">{`80% interval: ${interval}`}</Text>;
  }
  const places = [...value.keys()].slice(0, isBrief ? MAX_BRIEF_VALUES : undefined);
  return (
    <>
      <Facts
        facts={places.map((place) => [
          columns[place] ?? `${columns[0]} ${place}`,
          withInterval(value, prediction, place),
        ])}
      />
      {interval && !isBrief && (
        <Text size="xs" c="dimmed">
          In brackets is the 80% interval.
        </Text>
      )}
    </>
  );
}

export const view: TaskView = {
  label: "Regression",
  about: "A number, or several.",
  order: 2,
  takesSeveral: true,
  hasMap: true,
  headline: loneValue,
  Answer: Estimates,
  sections: { Residuals },
  facts({ columns }, example) {
    if (columns.length > 1) {
      return columns.map((name, place) => [
        name,
        `${at(example.actual, place)}, predicted as ${withInterval(example.predicted, example, place)}`,
      ]);
    }
    const facts = answerFacts(example);
    if (example.low) facts.push(["80% interval", intervalAt(example, 0)]);
    return [...facts, ["Error", formatNumber(example.error)]];
  },
};
