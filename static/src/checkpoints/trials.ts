/** Keeps what was entered to try each checkpoint. It lasts as long as the browser's tab. */

import { create } from "zustand";
import { createJSONStorage, persist } from "zustand/middleware";
import type { Checkpoint } from "../api/types";
import type { TypedRow } from "./rows";

export interface Trial {
  rows: TypedRow[];
  /** Holds the dataset's row that `rows` was taken from, until it is edited. */
  taken?: Record<string, unknown>;
  series?: number;
}

type Trials = { latestFirst: [key: string, trial: Trial][] };

const MAX_TRIALS = 20;
/** Limits what is stored, as a tab's storage holds about five million. The rest is kept until a reload. */
const MAX_STORED_CHARACTERS = 4_000_000;

function storable({ latestFirst }: Trials): Trials {
  let room = MAX_STORED_CHARACTERS;
  const fitting = latestFirst.filter((entry) => {
    const size = JSON.stringify(entry).length;
    if (size > room) return false;
    room -= size;
    return true;
  });
  return { latestFirst: fitting };
}

const useTrials = create(
  persist<Trials>(() => ({ latestFirst: [] }), {
    name: "layersmith:trials",
    storage: createJSONStorage(() => sessionStorage),
    partialize: storable,
  }),
);

export function useTrial({ id, created_at }: Checkpoint): [Trial | undefined, (trial: Trial) => void] {
  // With another data folder, the same id means another checkpoint.
  const key = `${id} ${created_at}`;
  const keep = (trial: Trial) =>
    useTrials.setState(({ latestFirst }) => ({
      latestFirst: [[key, trial], ...latestFirst.filter(([other]) => other !== key).slice(0, MAX_TRIALS - 1)],
    }));
  return [useTrials(({ latestFirst }) => latestFirst.find(([each]) => each === key)?.[1]), keep];
}
