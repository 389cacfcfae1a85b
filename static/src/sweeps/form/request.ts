import type { JobRequest } from "../../api/types";
import type { SweepRequest } from "../queries";
import { combinations, type Space } from "../space";

/** Holds a search in the making. What it leaves out takes a default. */
export type SearchPlan = Partial<Omit<SweepRequest, "job" | "space">> & { space: Space };

const TRIALS = 30;

export function usualTrials(space: Space): number {
  return Math.min(TRIALS, combinations(space) ?? TRIALS);
}

/**
 * Returns the default sampler. With a trial for every combination there is nothing to learn, and a grid
 * repeats none.
 */
export function usualSampler({ space, trials = usualTrials(space) }: SearchPlan): "grid" | "tpe" {
  return trials >= (combinations(space) ?? Number.POSITIVE_INFINITY) ? "grid" : "tpe";
}

export function sweepRequest(job: JobRequest, plan: SearchPlan): SweepRequest {
  return {
    job,
    ...plan,
    trials: plan.trials ?? usualTrials(plan.space),
    sampler: plan.sampler ?? usualSampler(plan),
  };
}

/** Holds what the server said against a search, and the path or the option that it is about. */
export interface SweepRefusal {
  field: string;
  message: string;
}

/** Returns the server's refusal with the field that it quotes. */
export function sweepRefusal(
  request: JobRequest | SweepRequest | undefined,
  error: Error | null,
): SweepRefusal | undefined {
  if (!error || !request || !("space" in request)) return undefined;
  const quoted = [...error.message.matchAll(/`(?:space\.)?([^`]+)`/g)].map(([, name]) => name ?? "");
  const field = quoted.find((name) => name === "trials" || Object.hasOwn(request.space, name));
  const where = quoted.includes("monitor")
    ? " Here that is `Score the trials by`, under `Search options`."
    : "";
  return field === undefined ? undefined : { field, message: error.message + where };
}
