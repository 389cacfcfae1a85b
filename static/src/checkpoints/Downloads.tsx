/** Offers a checkpoint's files, grouped by what a person would take each for. */

import { ActionIcon, Button, Menu, Text } from "@mantine/core";
import { IconDownload } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { Fragment } from "react";
import { int8Query, refresh, signatureQuery, trainedModelQuery } from "../api/queries";
import { type Checkpoint, type Int8Comparison, isActive, type Signature } from "../api/types";
import { isGraph } from "../document/graph";
import { navigate } from "../shell/address";
import { download } from "../shell/download";
import { formatBytes, formatNumber } from "../shell/format";
import { Message } from "../shell/Message";
import { formatMetric, metricTitle } from "../training/metrics";
import { checkpointTitle, scriptPath } from "./actions";

interface Format {
  format: string;
  label: string;
  note: string;
  /** Says why this model has no such file. */
  refusal?: string | null;
  /** Stands in for the download, where the file must be made first. */
  open?: () => void;
}

const FOR_PYTHON: Format[] = [
  { format: "pytorch", label: "PyTorch .zip", note: "Its code, its weights and a script that predicts" },
  { format: "onnx", label: "Network .onnx", note: "The network alone, for tensors that you prepare" },
];
const FAMILY: Format = {
  format: "transformers",
  label: "Transformers .zip",
  note: "In its family’s own layout, for from_pretrained",
};
const WEIGHTS: Format[] = [
  { format: "safetensors", label: ".safetensors", note: "To load, or to import into another Layersmith" },
  { format: "npz", label: ".npz", note: "One NumPy array for each tensor" },
];

function rawFormat(signature?: Signature): Format {
  const { suffix, refusal } = signature?.onnx_raw ?? {};
  const note =
    suffix === "zip"
      ? "Takes raw input. A zip with tokenizer.json, as ONNX cannot tokenize text"
      : "One file that takes raw input and gives predictions";
  return { format: "onnx-raw", label: `Whole model .${suffix ?? "onnx"}`, note, refusal };
}

function demoFormat(signature?: Signature): Format {
  const note = "A zip with a static page that runs the model in a visitor’s browser";
  return { format: "web-demo", label: "Web demo", note, refusal: signature?.web_demo.refusal };
}

export function formatRatio(ratio: number): string {
  return `${formatNumber(ratio, 2)}×`;
}

function summaryOf({ int8, original, metrics, decided_by }: Int8Comparison): string {
  const speed = int8.rows_per_second / original.rows_per_second;
  const scores = Object.entries(metrics)
    .filter(([name]) => decided_by.includes(name))
    .map(([name, { value, against, verdict }]) => {
      const figures = `${formatMetric(name, value)} against ${formatMetric(name, against)}`;
      return `${metricTitle(name)}${verdict === "worse" ? " is worse:" : ""} ${figures}`;
    });
  const pace = speed < 1 ? `${formatRatio(1 / speed)} slower` : `${formatRatio(speed)} as fast`;
  return [`${formatBytes(int8.size)} against ${formatBytes(original.size)}, ${pace}`, ...scores].join(". ");
}

export async function saveAs(checkpoint: Checkpoint, format: string) {
  await download(
    `/checkpoints/${checkpoint.id}/download?format=${format}`,
    `“${checkpointTitle(checkpoint)}”`,
  );
  // One that turned out to be gone leaves the lists.
  await refresh("checkpoints");
}

export function downloadCall(checkpoint: Checkpoint, format: string) {
  return { method: "GET" as const, path: `${scriptPath(checkpoint)}/download?format=${format}`, saves: true };
}

/** Returns the requests for the files that need not be made first, by their titles. */
export function downloadCalls(checkpoint: Checkpoint, signature?: Signature) {
  const formats = [rawFormat(signature), demoFormat(signature), ...FOR_PYTHON, ...WEIGHTS].filter(
    ({ refusal }) => !refusal,
  );
  return Object.fromEntries(
    formats.map(({ format, label }) => [`Download as ${label}`, downloadCall(checkpoint, format)]),
  );
}

export function Downloads({ checkpoint, isMain }: { checkpoint: Checkpoint; isMain?: boolean }) {
  return (
    <Menu
      width={400}
      position={isMain ? "bottom-end" : "left-start"}
      middlewares={{ flip: true, shift: true, size: true }}
    >
      <Menu.Target>
        {isMain ? (
          <Button leftSection={<IconDownload size={14} />}>Download</Button>
        ) : (
          <ActionIcon aria-label="Download" title="Download">
            <IconDownload size={15} />
          </ActionIcon>
        )}
      </Menu.Target>
      <Menu.Dropdown style={{ overflowY: "auto" }}>
        <Formats checkpoint={checkpoint} />
      </Menu.Dropdown>
    </Menu>
  );
}

/** Lists the formats. What decides which of them suit the checkpoint is read only once the menu is open. */
function Formats({ checkpoint }: { checkpoint: Checkpoint }) {
  const queries = [
    useQuery(trainedModelQuery(checkpoint)),
    useQuery(signatureQuery(checkpoint.id)),
    useQuery(int8Query(checkpoint)),
  ] as const;
  const [{ data: model }, { data: signature }, { data: variant }] = queries;
  // Otherwise the entries would move under the pointer.
  if (queries.some(({ isPending }) => isPending)) return <Menu.Item disabled>Loading the formats…</Menu.Item>;
  const hasFamily = isGraph(model?.graph) && model.graph.args?.family !== undefined;
  const raw = rawFormat(signature);
  const int8: Format = variant?.comparison
    ? { format: "onnx-int8", label: "Int8 variant", note: summaryOf(variant.comparison) }
    : {
        format: "onnx-int8",
        label: "Int8 variant…",
        note:
          variant && isActive(variant)
            ? "It is being made and scored"
            : "The same, smaller and often faster. Make and score it first",
        open: () => navigate(`/checkpoints/${checkpoint.id}/int8`),
      };
  const groups: Record<string, Format[]> = {
    "To use in an app": raw.refusal ? [raw] : [raw, int8],
    "To show to others": [demoFormat(signature)],
    "To build on in code": hasFamily ? [...FOR_PYTHON, FAMILY] : FOR_PYTHON,
    [`To keep the weights, ${formatBytes(checkpoint.size)}`]: WEIGHTS,
  };
  return Object.entries(groups).map(([title, formats], place) => (
    <Fragment key={title}>
      {place > 0 && <Menu.Divider />}
      <Menu.Label>{title}</Menu.Label>
      {formats.map(({ format, label, note, refusal, open }) => (
        <Menu.Item
          key={format}
          disabled={Boolean(refusal)}
          opacity={1}
          onClick={open ?? (() => saveAs(checkpoint, format))}
        >
          <Text size="sm" fw={500} c={refusal ? "dimmed" : undefined}>
            {label}
          </Text>
          <Text size="xs" c="dimmed">
            {refusal ? <Message text={refusal} /> : note}
          </Text>
        </Menu.Item>
      ))}
    </Fragment>
  ));
}
