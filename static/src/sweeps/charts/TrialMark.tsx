import type { ReactNode } from "react";
import { navigate } from "../../shell/address";
import type { Trial } from "../queries";
import type { SweepView } from "../view";

interface TrialMarkProps extends Pick<SweepView, "picked" | "point"> {
  trial: Trial;
  children: ReactNode;
}

/** Draws a trial in a plot, which can be pointed at and leads to its run. */
export function TrialMark({ trial: { number, job_id }, picked, point, children }: TrialMarkProps) {
  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: the leaderboard has the same links
    <g
      className="trial"
      data-faded={(picked && !picked.has(number)) || undefined}
      onPointerEnter={() => point(number)}
      onPointerLeave={() => point(undefined)}
      onClick={() => job_id !== null && navigate(`/runs/${job_id}`)}
    >
      {children}
    </g>
  );
}
