/** Describes what a search may try. A space maps paths into the job, such as `optimizer.lr`, to dimensions. */

import { isRecord } from "../document/graph";
import { formatValue } from "../document/values";
import { formatNumber, titleOf } from "../shell/format";
import { LABELS } from "../shell/labels";

export interface Interval {
  low: number;
  high: number;
  log?: boolean;
}

export type Dimension = Interval | unknown[];
export type Space = Record<string, Dimension>;

export const ARGS = "args.";

export const SAMPLERS = {
  tpe: { title: "Guided", about: "Ten trials at random, then more like the best so far (TPE)." },
  random: { title: "Random", about: "Every trial is drawn at random." },
  grid: { title: "Every combination", about: "Tries each combination of the lists once." },
};

const TITLES = new Map([
  ...LABELS,
  ["loss.weight", "Class weights"],
  ["schedule.type", "Schedule"],
  ["data.normalize", "Scaling"],
]);

/** Lists the groups that a title must name, as their keys, such as `patience` and `eps`, also occur in others. */
const NAMED_GROUPS = ["schedule", "early_stopping"];

export function settingTitle(path: string): string {
  if (path.startsWith(ARGS)) return `$${path.slice(ARGS.length)}`;
  const [group = "", ...rest] = path.split(".");
  const key = rest.at(-1) ?? group;
  if (rest[0] === "preprocess") return `${titleOf(key)} of ${rest[1]}`;
  return TITLES.get(path) ?? titleOf(NAMED_GROUPS.includes(group) && key !== group ? `${group} ${key}` : key);
}

export function formatSetting(value: unknown): string {
  if (typeof value === "boolean") return value ? "Yes" : "No";
  if (typeof value === "number")
    return Number.isInteger(value) && value < 1e6 ? String(value) : formatNumber(value, 3);
  if (isRecord(value)) {
    const told = ([key, one]: [string, unknown]) => `${key === "type" ? "" : `${key} `}${formatSetting(one)}`;
    return Object.entries(value).map(told).join(", ") || "Defaults";
  }
  return formatValue(value, "×") || "None";
}

export function describeDimension(dimension: Dimension): string {
  return Array.isArray(dimension)
    ? dimension.map(formatSetting).join(", ")
    : `${formatSetting(dimension.low)} to ${formatSetting(dimension.high)}`;
}

/** Returns how many different trials there are, if every dimension is a list. */
export function combinations(space: Space): number | undefined {
  const dimensions = Object.values(space);
  return dimensions.every(Array.isArray) ? dimensions.reduce((all, list) => all * list.length, 1) : undefined;
}

export function dimensionFault(dimension: Dimension): string | undefined {
  if (Array.isArray(dimension)) return dimension.length === 0 ? "Give at least one value." : undefined;
  if (dimension.low >= dimension.high) return "The first number must be the smaller.";
  return dimension.log && dimension.low <= 0 ? "A log scale must start above 0." : undefined;
}
