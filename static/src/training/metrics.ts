/** Metrics by name. One is `rmse`, or with several heads `price.rmse`; `val_` before it means on validation rows. */

import type { Metrics } from "../api/types";
import { formatNumber, formatShare, titleOf } from "../shell/format";

const TITLES = new Map([
  ["r2", "R²"],
  ["rmse", "RMSE"],
  ["mae", "MAE"],
  ["f1", "F1"],
  ["auc", "AUC"],
  ["iou", "IoU"],
  ["lr", "Learning rate"],
]);
/** The metric that best sums up a run is the first of these that it has. */
const HEADLINES = ["iou", "accuracy", "f1", "r2", "rmse"];
const LOWER_IS_BETTER = /(loss|rmse|mae)$/;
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
  const title = titleOf(words.map((word) => TITLES.get(word) ?? word).join(" "));
  return name.includes(".") ? `${title} of ${name.slice(0, name.lastIndexOf("."))}` : title;
}

export function isShare(name: string): boolean {
  return SHARES.test(name);
}

export function formatMetric(name: string, value: number): string {
  return isShare(name) ? formatShare(value) : formatNumber(value);
}

/** Always answering the positive class has a recall of 1, which says nothing against a model. */
export function losesToBaseline(name: string, value: number, naive: number | undefined): boolean {
  if (naive === undefined || kindOf(name) === "recall") return false;
  return LOWER_IS_BETTER.test(name) ? naive < value : naive > value;
}

/** The bare names in some rows: the loss, the headline, then the rest. */
export function metricNames(rows: Metrics[]): string[] {
  const names = new Set(rows.flatMap((row) => Object.keys(row).map(bareName)));
  const order = ["loss", ...HEADLINES];
  const rank = (name: string) => (name.endsWith(".loss") ? 99 : order.indexOf(kindOf(name)) + 1 || 98);
  return [...names].filter((name) => !NOT_SCORES.includes(name)).sort((a, b) => rank(a) - rank(b));
}

/** On validation rows, if there are any. */
export function scoreIn(metrics: Metrics | undefined, name: string): number | undefined {
  return metrics?.[`val_${name}`] ?? metrics?.[name];
}

export function headlineOf(metrics: Metrics): { name: string; value: number } | undefined {
  const names = metricNames([metrics]);
  const name = names[1] ?? names[0];
  return name === undefined ? undefined : { name, value: scoreIn(metrics, name) as number };
}

export function describeScore(metrics: Metrics): string {
  const score = headlineOf(metrics);
  return score ? `${metricTitle(score.name)} ${formatMetric(score.name, score.value)}` : "";
}
