/** Tells how a search and its trials stand, in order and in words. */

import { formatCount } from "../shell/format";
import { bareName, formatMetric, metricTitle } from "../training/metrics";
import type { Sweep, Trial } from "./queries";

export type Scored = Trial & { score: number };

const STATUSES = new Map([
  ["succeeded", "Finished"],
  ["stopped", "Stopped early"],
  ["failed", "Failed"],
  ["cancelled", "Cancelled"],
  ["deleted", "Deleted"],
  ["running", "Running"],
  ["queued", "Queued"],
  ["paused", "Paused"],
  ["skipped", "Stepped over"],
]);

const ENDED = ["succeeded", "stopped", "failed", "cancelled", "deleted"];
const UNDER_WAY = ["running", "queued", "paused"];

export function statusTitle(status: string): string {
  return STATUSES.get(status) ?? status;
}

/**
 * Returns whether a trial has its final score. A failed one may have an earlier score, and one under way has
 * not reached its own.
 */
function isScored(trial: Trial): trial is Scored {
  return ["succeeded", "stopped", "deleted"].includes(trial.status) && trial.score !== null;
}

/** Returns the trials that have a final score, the best first. */
export function ranking(trials: Trial[], isHigherBetter: boolean): Scored[] {
  const direction = isHigherBetter ? -1 : 1;
  return trials.filter(isScored).sort((a, b) => direction * (a.score - b.score) || a.number - b.number);
}

/** Returns the trials under way, then the ranking, then those that came to nothing. */
export function leaderboardOrder(trials: Trial[], ranked: Scored[]): Trial[] {
  const underWay = trials.filter(({ status }) => UNDER_WAY.includes(status));
  const trained = trials.filter(({ status }) => status !== "skipped");
  return [...new Set([...underWay, ...ranked, ...trained, ...trials])];
}

export function endedCount({ counts }: Pick<Sweep, "counts">): number {
  return ENDED.reduce((sum, status) => sum + (counts[status] ?? 0), 0);
}

/** Returns how many trials will run. A grid ends once it has tried everything, however many were asked for. */
export function plannedCount(sweep: Pick<Sweep, "counts" | "status" | "trials">): number {
  return sweep.status === "succeeded" ? endedCount(sweep) : sweep.trials;
}

export function describeOutcome({ status, epoch, epochs }: Trial): string {
  if (status === "running")
    return `Epoch ${formatCount(Math.min(epoch + 1, epochs ?? 1))} of ${formatCount(epochs ?? 1)}`;
  return status === "stopped" ? `Stopped at epoch ${formatCount(epoch)}` : statusTitle(status);
}

/** Returns the counts of trials in words. Those that were stepped over stand apart, as they do not count. */
export function describeCounts({ counts }: Pick<Sweep, "counts">): string {
  const told = (status: string) =>
    counts[status] ? [`${formatCount(counts[status])} ${statusTitle(status).toLowerCase()}`] : [];
  return [ENDED.flatMap(told).join(", "), ...told("skipped")].filter(Boolean).join(" · ");
}

export function scoreTitle({ metric }: Pick<Sweep, "metric">): string {
  return `${metricTitle(bareName(metric))}, ${metric.startsWith("val_") ? "validation" : "training"}`;
}

export function formatScore({ metric }: Pick<Sweep, "metric">, score: number | null): string {
  return score === null ? "" : formatMetric(metric, score);
}
