/**
 * Names and formats metrics. One is `rmse`, or with several heads `price.rmse`; `val_` before it means on
 * validation rows.
 */

import type { Metrics } from "../api/types";
import { counted, formatNumber, formatShare, titleOf } from "../shell/format";

const TITLES = new Map([
  ["r2", "R²"],
  ["rmse", "RMSE"],
  ["mae", "MAE"],
  ["mase", "MASE"],
  ["smape", "sMAPE"],
  ["f1", "F1"],
  ["auc", "AUC"],
  ["iou", "IoU"],
  ["map50", "mAP50"],
  ["map", "mAP"],
  ["ap50", "AP50"],
  ["ap", "AP"],
  ["lr", "Learning rate"],
]);
/** The metric that best sums up a run is the first of these that it has. */
const HEADLINES = ["loss_per_character", "map50", "iou", "accuracy", "f1", "mase", "smape", "r2", "rmse"];
const LOWER_IS_BETTER = /(loss|rmse|mae|mase|smape|loss_per_character)$/;
const SHARES = /(accuracy|exact_match|precision|recall|f1)$/;
const NOT_SCORES = ["epoch", "seconds", "lr"];

export function bareName(name: string): string {
  return name.replace(/^val_/, "");
}

function kindOf(name: string): string {
  return name.slice(name.lastIndexOf(".") + 1);
}

export function metricTitle(name: string): string {
  const words = kindOf(name).split("_");
  const title = TITLES.get(kindOf(name)) ?? titleOf(words.map((word) => TITLES.get(word) ?? word).join(" "));
  return name.includes(".") ? `${title} of ${name.slice(0, name.lastIndexOf("."))}` : title;
}

export function isShare(name: string): boolean {
  return SHARES.test(name);
}

export function formatMetric(name: string, value: number): string {
  if (kindOf(name) === "smape") return `${formatNumber(value, 3)}%`;
  return isShare(name) ? formatShare(value) : formatNumber(value);
}

/** Returns whether a score is worse than the baseline's. Always answering yes has a recall of 1, which says nothing. */
export function losesToBaseline(
  name: string,
  value: number,
  naive: number | undefined,
  others: string[] = [],
): boolean {
  // A detector's loss counts the cells that it assigns itself, so giving hardly any box has a low one.
  if (kindOf(name) === "loss" && others.includes(name.replace(/loss$/, "map50"))) return false;
  if (naive === undefined || kindOf(name) === "recall") return false;
  return LOWER_IS_BETTER.test(name) ? naive < value : naive > value;
}

/** Returns the bare names in some rows: the loss, the headline, then the rest. */
export function metricNames(rows: Metrics[]): string[] {
  const names = new Set(rows.flatMap((row) => Object.keys(row).map(bareName)));
  const order = ["loss", ...HEADLINES];
  // Pooled over series, a forecast's R² mostly tells how their levels differ.
  const isPooled = (name: string) => kindOf(name) === "r2" && names.has(name.replace(/r2$/, "mase"));
  const rank = (name: string) =>
    name.endsWith(".loss") || isPooled(name) ? 99 : order.indexOf(kindOf(name)) + 1 || 98;
  return [...names].filter((name) => !NOT_SCORES.includes(name)).sort((a, b) => rank(a) - rank(b));
}

export type ScoreSplit = "validation" | "training";
export type Intervals = Record<string, number[]>;

/** Returns the rows that a run's scores are reported on. */
export function sourceOf(metrics: Metrics): ScoreSplit {
  return Object.keys(metrics).some((name) => name.startsWith("val_")) ? "validation" : "training";
}

export function keyOf(name: string, source: ScoreSplit): string {
  return source === "validation" ? `val_${name}` : name;
}

export interface Score {
  name: string;
  value: number;
  interval?: number[];
}

/** Returns the score that best sums up those on one kind of rows. An evaluation's names are bare, as training's are. */
export function headlineOf(
  metrics: Metrics,
  intervals: Intervals = {},
  source = sourceOf(metrics),
  monitor = "loss",
): Score | undefined {
  const names = metricNames([metrics]).filter((name) => keyOf(name, source) in metrics);
  // A run is judged by what it monitors, though a loss says little by itself.
  const name =
    names.find((each) => each === bareName(monitor) && !each.endsWith("loss")) ?? names[1] ?? names[0];
  if (name === undefined) return undefined;
  const key = keyOf(name, source);
  return { name, value: metrics[key] as number, interval: intervals[key] };
}

/** Formats an interval, with fewer digits than the score has, as its ends are themselves estimates. */
export function formatInterval(name: string, interval: number[]): string {
  if (isShare(name)) return interval.map(formatShare).join("–").replace("%", "");
  const write = (digits: number) => interval.map((end) => formatNumber(end, digits));
  const brief = write(3);
  return (brief[0] === brief[1] ? write(5) : brief).join(" to ");
}

export function formatWithInterval({ name, value, interval }: Score): string {
  return formatMetric(name, value) + (interval ? ` (${formatInterval(name, interval)})` : "");
}

/** Returns what a run with these metrics counts. */
export function sampleNoun(metrics: Metrics): string {
  return "val_loss_per_character" in metrics || "loss_per_character" in metrics ? "passage" : "row";
}

/** Says which rows a score is from. An ensemble's are each predicted by the member that held them out. */
export function describeSource(metrics: Metrics, rows?: number | null, members?: number | null): string {
  const [source, noun] = [sourceOf(metrics), sampleNoun(metrics)];
  if (source !== "validation" || !rows) return `${source} ${noun}s`;
  return members && members > 1
    ? `${counted(rows, noun)}, out-of-fold among ${members} members`
    : counted(rows, `validation ${noun}`);
}

/** Returns a run's or a checkpoint's headline, with the rows that it is from. */
export function describeScore(
  metrics: Metrics,
  intervals?: Intervals,
  rows?: number | null,
  monitor?: string,
  members?: number | null,
): string {
  const score = headlineOf(metrics, intervals, sourceOf(metrics), monitor);
  if (!score) return "";
  return `${metricTitle(score.name)} ${formatWithInterval(score)} on ${describeSource(metrics, rows, members)}`;
}
