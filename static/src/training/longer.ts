/** Says what training a finished run for longer will do. */

import type { Job } from "../api/types";

type Run = Pick<
  Job,
  "epoch" | "epochs" | "steps_per_epoch" | "schedule" | "extensions" | "early_stopping" | "stopped_early"
>;

/** Returns the epochs of a longer run: as many again as it has trained, or up to the end that it stopped short of. */
export function longerEpochs({ epoch, epochs }: Run): number {
  return Math.max(epochs, 2 * epoch);
}

/** Returns the epoch at which a one-cycle or cosine schedule has run its course. A repeated one ends with the run. */
function cycleEnd({ schedule, steps_per_epoch, extensions, epochs }: Run): number | undefined {
  const length = Number(schedule?.total_steps ?? schedule?.T_max);
  if (!length) return undefined;
  const first = Math.ceil(length / (schedule?.interval === "epoch" ? 1 : steps_per_epoch));
  return extensions.length > 0 ? Math.max(first, epochs) : first;
}

export function describeLonger(run: Run, epochs: number): string {
  const start = `It goes on from epoch ${run.epoch}${run.stopped_early ? ", without the early stop" : ""}.`;
  const end = cycleEnd(run);
  const isRepeated = end !== undefined && end <= run.epoch;
  let rate = "";
  if (isRepeated) rate = "The learning rate starts a new cycle, which ends with the added epochs.";
  else if (end !== undefined && end < epochs)
    rate = `The learning rate ends its cycle by epoch ${end}, and then starts another.`;
  else if (run.schedule && run.schedule.type !== "Constant")
    rate = "The learning rate’s schedule goes on, or starts over if it has fallen as far as is useful.";
  const stopping = isRepeated ? "Early stopping lets that cycle finish." : "Early stopping counts afresh.";
  const isStoppable = run.early_stopping !== null && !run.stopped_early;
  return [start, rate, isStoppable && stopping].filter(Boolean).join(" ");
}
