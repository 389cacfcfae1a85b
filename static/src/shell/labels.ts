/** Replaces the API's keys in the server's messages by the labels that the page has for them. */

import { titleOf } from "./format";

export const LABELS = new Map([
  ["data.target", "Column to predict"],
  ["data.targets", "Column to predict"],
  ["data.task", "Task"],
  ["data.inputs", "Columns for each Input"],
  ["data.exclude", "Leave out"],
  ["data.time", "Time column"],
  ["data.series", "A series for each"],
  ["data.horizon", "Rows ahead"],
  ["data.window", "Rows of history"],
  ["data.known", "Known ahead"],
  ["data.season", "Rows in a season"],
  ["data.group", "Keep together by"],
  ["data.validation", "Share to hold out"],
  ["data.characters", "Characters to train on"],
  ["data.normalize", "Scale numbers and targets"],
  ["data.positive", "Positive class"],
  ["data.threshold", "Threshold"],
  ["optimizer.type", "Optimizer"],
  ["optimizer.lr", "Learning rate"],
  ["loss.type", "Loss function"],
  ["loss_weight", "Weight of the task’s loss"],
  ["schedule.type", "Learning rate schedule"],
  ["init_from", "Start from"],
  ["init_from.checkpoint", "Start from"],
  ["init_from.strict", "Load only what fits"],
  ["data.dataset_id", "Dataset"],
  ["max_parameters", "Most parameters"],
  ["max_multiply_adds", "Most multiply-adds"],
]);

/** Lists keys whose label is the key in words. */
const TITLED =
  /^(cycle_momentum|header_row|date_order|bad_rows|bad_cells|skip_lines|unnamed_column|keep_labels|box_frame)$/;
const IN_A_GROUP =
  /^(?:optimizer|schedule|clipping|averaging|early_stopping|augmentation|data\.preprocess\.\w+)\.(\w+)$/;

/** Lists the keys that a column may well be named, which count as keys only where a sentence treats them so. */
const PLAIN_WORDS = new Map([
  ["epochs", "Epochs"],
  ["batch_size", "Batch size"],
  ["dataset_id", "Dataset"],
  ["model_version", "Model version"],
  ["folds", "Folds"],
  ["seed", "Seed"],
  ["trials", "Trials"],
  ["micro_batches", "Micro-batches"],
  ["replicas", "Replicas"],
  ["device", "Device"],
  ["freeze", "Freeze"],
  ["param_groups", "Layers with their own rate"],
  ["threshold", "Threshold"],
  ["positive", "Positive class"],
  ["task", "Task"],
  ["horizon", "Rows ahead"],
  ["monitor", "Metric to watch"],
]);
const BEFORE_A_KEY =
  /(set the|so set|or train with|the job's|each of the( \d+)?|a number as|to be|try a( smaller)?|\. lower|like it in) $/i;
const AFTER_A_KEY = [
  /^ (should be|is required\.|is for|picks one|names `|leaves nothing|is `\w+`, which this job)/,
  /^ (is the whole batch|of [\d,]+ fits|takes whole numbers|has an empty list|lists \S+ twice)/,
];

export interface NamedField {
  key: string;
  label: string;
}

/** Returns the field that a quoted name stands for, given the text on each side of it. */
function fieldOf(quoted: string, before: string, after: string): NamedField | undefined {
  // A search's request holds its job.
  const key = quoted.replace(/^job\./, "");
  const titled = TITLED.exec(key)?.[1] ?? IN_A_GROUP.exec(key)?.[1];
  const isKey = key !== quoted || BEFORE_A_KEY.test(before) || AFTER_A_KEY.some((words) => words.test(after));
  const label = LABELS.get(key) ?? (titled && titleOf(titled)) ?? (isKey ? PLAIN_WORDS.get(key) : undefined);
  return label ? { key, label } : undefined;
}

function fieldsIn(parts: string[]): (NamedField | undefined)[] {
  return parts.map((part, index) =>
    index % 2 === 1 ? fieldOf(part, parts[index - 1] ?? "", parts[index + 1] ?? "") : undefined,
  );
}

/** Returns a message of the server's with the page's labels in place of the API's keys. */
export function withLabels(message: string): string {
  const parts = message
    .replace(/`rows\[(\d+)\]`/g, (_, index, at) => `${at === 0 ? "Row" : "row"} ${Number(index) + 1}`)
    // The switch means the opposite of the key.
    .replace("Set `init_from.strict` to false", "Turn on `init_from.strict`")
    .replace("set `init_from.strict` to false", "turn on `init_from.strict`")
    .replace("set `repeats` to `keep`", "set `Repeated rows` to `Add them again`")
    .replace("set `repeats` to `skip`", "set `Repeated rows` to `Leave them out`")
    .split("`");
  return fieldsIn(parts)
    .map((field, index) => field?.label ?? parts[index])
    .join("`");
}

/** Returns the first field that a message names. */
export function fieldAbout(message: string): NamedField | undefined {
  return fieldsIn(message.split("`")).find(Boolean);
}
