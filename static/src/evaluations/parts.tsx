/** Shows how one evaluated row reads, in a list and on its own. */

import { Text } from "@mantine/core";
import type { ReactNode } from "react";
import { Cell } from "../data/Cell";
import { DataImage, thumbnailAddress } from "../data/DataImage";
import { isRecord } from "../document/graph";
import { formatList, formatNumber, formatShare } from "../shell/format";
import { isClip } from "../sound/DatasetClip";
import { taskView } from "../tasks/registry";
import { describeOrigin } from "./origins";
import type { EvaluatedHead, Example, Head } from "./queries";

const MAX_VALUES = 2;

/** Returns the columns that the model read. The others cannot explain a mistake. */
export function inputColumns({ inputs }: Head, { cells }: Pick<Example, "cells">): string[] {
  return Object.keys(cells).filter((name) => inputs?.includes(name) ?? true);
}

export function imageColumns({ cells }: Pick<Example, "cells">, among = Object.keys(cells)): string[] {
  return among.filter((name) => isRecord(cells[name]));
}

/** Returns a head's own drawings, or else the row's images. */
export function imagesOf({ evaluation, head }: EvaluatedHead, example: Example, size: number) {
  const { row } = example;
  if (!head.has_pictures) {
    return imageColumns(example).map((name) => ({
      name,
      src: thumbnailAddress(evaluation.dataset_id, name, row, size),
    }));
  }
  return Object.entries(taskView(head.task).drawings ?? {}).map(([kind, name]) => {
    const query = new URLSearchParams({ output: head.output, kind, size: String(size) });
    return { name, src: `api/evaluations/${evaluation.id}/pictures/${row}?${query}` };
  });
}

interface ExampleImageProps {
  name: string;
  src: string;
  head: Head;
  example: Example;
  isLarge?: boolean;
}

export function ExampleImage({ name, src, head, example, isLarge = false }: ExampleImageProps) {
  const alt = `${name}: ${describeOrigin(example.origin)}`;
  if (isClip(example.cells[name])) return <img className="row-image stretched" alt={alt} src={src} />;
  const { Image } = taskView(head.task);
  if (Image) return <Image src={src} alt={alt} example={example} isLarge={isLarge} />;
  // A faint difference means a good answer, and must not be brightened as a faint image is.
  return src.includes("kind=") ? (
    <img className="row-image drawn" alt={alt} src={src} />
  ) : (
    <DataImage className="row-image" alt={alt} src={src} />
  );
}

export function formatAnswer(answer: Example["actual"]): string {
  if (!Array.isArray(answer)) return answer ?? "";
  const texts = answer.map((each) => (typeof each === "number" ? formatNumber(each) : (each ?? "–")));
  if (answer.every((each) => typeof each === "string")) return formatList(texts) || "No label";
  return texts.slice(0, MAX_VALUES).join("; ") + (texts.length > MAX_VALUES ? "; …" : "");
}

export function Predicted({ example: { predicted, probabilities, wrong } }: { example: Example }) {
  const share = typeof predicted === "string" ? probabilities?.[predicted] : undefined;
  return (
    <Text span inherit c={wrong ? "var(--mantine-color-error)" : undefined}>
      {formatAnswer(predicted)}
      {share !== undefined && (
        <Text span inherit c="dimmed">
          {` (${formatShare(share)})`}
        </Text>
      )}
    </Text>
  );
}

export function answerFacts(example: Example): [string, ReactNode][] {
  return [
    ["Actual", formatAnswer(example.actual)],
    ["Predicted", <Predicted key="predicted" example={example} />],
  ];
}

export function formatError({ task }: Head, { error }: Example): string {
  return (taskView(task).formatError ?? formatNumber)(error);
}

/** Shows a cell and, after it, what a reconstruction made of it. */
export function OwnCell({ example, name }: { example: Example; name: string }) {
  const restored = example.reconstruction?.[name];
  return (
    <>
      <Cell value={example.cells[name]} />
      {restored != null && (
        <Text span inherit c="var(--accent)">
          {" → "}
          {typeof restored === "number" ? (
            formatNumber(restored).replaceAll(",", "")
          ) : (
            <Cell value={restored} />
          )}
        </Text>
      )}
    </>
  );
}
