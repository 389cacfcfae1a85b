/** One prediction, for any task. */

import { Stack, Text } from "@mantine/core";
import type { Signature } from "../api/types";
import { Bars } from "../charts/Histogram";
import { Cell } from "../data/Cell";
import { Picture } from "../data/Picture";
import { formatCount, formatNumber, formatShare } from "../shell/format";
import { Facts } from "../shell/Page";
import { isPicture, pictureAddress } from "./rows";

type Target = Signature["targets"][number];

interface Prediction {
  label?: string;
  labels?: string[];
  probabilities?: Record<string, number>;
  value?: number | (number | number[])[];
  times?: (string | number)[];
  error?: number;
  image?: { base64: string };
  mask?: string | { base64: string };
}

const MAX_CLASSES = 8;
const MAX_VALUES = 24;

export function headsOf(prediction: object, { targets, has_heads }: Signature): [Target, Prediction][] {
  const nested = prediction as Record<string, Prediction>;
  return targets.map((target) => [target, has_heads ? (nested[target.output] ?? {}) : prediction]);
}

function headline({ label, labels, value, error }: Prediction): string | undefined {
  if (labels) return labels.join(", ") || "No label";
  if (error !== undefined) return `Reconstruction error ${formatNumber(error)}`;
  return label ?? (typeof value === "number" ? formatNumber(value, 5) : undefined);
}

/** Several values, each beside its time or its column. */
function valuesOf({ value, times }: Prediction, { task, columns }: Target): [string, string][] {
  if (!Array.isArray(value) || task === "reconstruction") return [];
  const text = (one: number | number[]) =>
    Array.isArray(one)
      ? one.map((each, index) => `${columns[index]} ${formatNumber(each)}`).join(", ")
      : formatNumber(one);
  const name = (index: number) =>
    task === "forecasting" ? (times?.[index] ?? `${index + 1} ahead`) : columns[index];
  return value.map((one, index) => [String(name(index)), text(one)]);
}

function Head({ target, prediction, isBrief }: { target: Target; prediction: Prediction; isBrief: boolean }) {
  const { probabilities = {}, image, mask, value } = prediction;
  const picture = image ?? (typeof mask === "string" ? { base64: mask } : mask);
  const likeliest = Object.entries(probabilities).sort(([, a], [, b]) => b - a);
  const values = valuesOf(prediction, target);
  const most = isBrief ? 3 : MAX_CLASSES;
  return (
    <Stack gap={isBrief ? 2 : 6} miw={0}>
      {!isBrief && (
        <Text size="xs" c="dimmed">
          {target.columns.join(", ") || target.output}
          {prediction.times?.length === 1 && ` at ${prediction.times[0]}`}
        </Text>
      )}
      {headline(prediction) !== undefined && (
        <Text
          className="answer"
          size={isBrief ? "sm" : "xl"}
          fw={600}
          lh={1.2}
          style={{ overflowWrap: "anywhere" }}
        >
          {headline(prediction)}
        </Text>
      )}
      {prediction.error !== undefined && !isBrief && (
        <Text size="xs" c="dimmed">
          It is high for an input that is unlike the training ones.
        </Text>
      )}
      {likeliest.length > 0 && (
        <Bars label="Probabilities" bars={likeliest.slice(0, most)} format={formatShare} full={1} />
      )}
      {likeliest.length > most && !isBrief && (
        <Text size="xs" c="dimmed">{`${formatCount(likeliest.length - most)} more are less likely.`}</Text>
      )}
      {values.length > 0 && <Facts facts={values.slice(0, isBrief ? MAX_VALUES : undefined)} />}
      {target.task === "reconstruction" && Array.isArray(value) && (
        <Text size="xs">
          <Cell value={value} />
        </Text>
      )}
      {isPicture(picture) && (
        <Picture
          className="specimen"
          alt={mask ? "The predicted mask" : "The reconstruction"}
          src={pictureAddress(picture)}
        />
      )}
    </Stack>
  );
}

interface AnswerProps {
  prediction: object;
  signature: Signature;
  isBrief?: boolean;
}

export function Answer({ prediction, signature, isBrief = false }: AnswerProps) {
  return headsOf(prediction, signature).map(([target, head]) => (
    <Head key={target.output} target={target} prediction={head} isBrief={isBrief} />
  ));
}
