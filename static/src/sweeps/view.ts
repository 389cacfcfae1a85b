import type { Sweep } from "./queries";
import type { Scored } from "./ranking";

/** Holds what the leaderboard and the plots share, so that each shows what is pointed at or picked in another. */
export interface SweepView {
  sweep: Sweep;
  ranked: Scored[];
  /** Holds the numbers of the trials within the ranges dragged on the axes, if any are. */
  picked: Set<number> | undefined;
  pointed: number | undefined;
  point: (trial: number | undefined) => void;
}

/** Returns a trial's colour by its rank, as by score one very poor trial would give all the others one colour. */
export function colourOf(rank: number, count: number): string {
  const share = count > 1 ? 1 - rank / (count - 1) : 1;
  return `color-mix(in oklab, var(--best-trial) ${Math.round(100 * share ** 2)}%, var(--worst-trial))`;
}
