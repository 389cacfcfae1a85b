/** Shows one prediction, for any task. */

import { Stack, Text } from "@mantine/core";
import type { Signature } from "../api/types";
import type { LabelledBox } from "../boxes/drawing";
import { Bars } from "../charts/Histogram";
import { DataImage } from "../data/DataImage";
import { formatCount, formatNumber, formatShare } from "../shell/format";
import { taskView } from "../tasks/registry";
import { imageAddress, isImage } from "./rows";

type Target = Signature["targets"][number];

export interface Prediction {
  label?: string;
  labels?: string[];
  token?: string;
  boxes?: LabelledBox[];
  probabilities?: Record<string, number>;
  value?: number | (number | number[])[];
  low?: Prediction["value"];
  high?: Prediction["value"];
  times?: (string | number)[];
  error?: number;
  image?: { base64: string };
  mask?: string | { base64: string };
  windows?: (Prediction & { start: number; end: number; weight: number })[];
}

export interface AnswerPartProps {
  target: Target;
  prediction: Prediction;
  isBrief: boolean;
  /** Gives the address of the image that was predicted, if one was. */
  image?: string;
}

const MAX_CLASSES = 8;

export function headsOf(prediction: object, { targets, has_heads }: Signature): [Target, Prediction][] {
  const nested = prediction as Record<string, Prediction>;
  return targets.map((target) => [target, has_heads ? (nested[target.output] ?? {}) : prediction]);
}

export function loneValue({ value }: Prediction): string | undefined {
  return typeof value === "number" ? formatNumber(value, 5) : undefined;
}

export function Probabilities({ prediction: { probabilities = {} }, isBrief }: AnswerPartProps) {
  const likeliest = Object.entries(probabilities).sort(([, a], [, b]) => b - a);
  const maximum = isBrief ? 3 : MAX_CLASSES;
  return (
    <>
      {likeliest.length > 0 && (
        <Bars label="Probabilities" bars={likeliest.slice(0, maximum)} format={formatShare} full={1} />
      )}
      {likeliest.length > maximum && !isBrief && (
        <Text size="xs" c="dimmed">{`${formatCount(likeliest.length - maximum)} more are less likely.`}</Text>
      )}
    </>
  );
}

export function AnswerImage({ alt, image }: { alt: string; image: unknown }) {
  return isImage(image) && <DataImage className="specimen" alt={alt} src={imageAddress(image)} />;
}

function Head(props: AnswerPartProps) {
  const { target, prediction, isBrief } = props;
  const view = taskView(target.task);
  const headline = view.headline?.(prediction);
  return (
    <Stack gap={isBrief ? 2 : 6} miw={0}>
      {!isBrief && (
        <Text size="xs" c="dimmed">
          {target.columns.join(", ") || target.output}
          {prediction.times?.length === 1 && ` at ${prediction.times[0]}`}
        </Text>
      )}
      {headline !== undefined && (
        <Text
          className="answer"
          size={isBrief ? "sm" : "xl"}
          fw={600}
          lh={1.2}
          style={{ overflowWrap: "anywhere" }}
        >
          {headline}
        </Text>
      )}
      {view.Answer && <view.Answer {...props} />}
    </Stack>
  );
}

interface AnswerProps {
  prediction: object;
  signature: Signature;
  isBrief?: boolean;
  image?: string;
}

export function Answer({ prediction, signature, isBrief = false, image }: AnswerProps) {
  return headsOf(prediction, signature).map(([target, head]) => (
    <Head key={target.output} target={target} prediction={head} isBrief={isBrief} image={image} />
  ));
}
