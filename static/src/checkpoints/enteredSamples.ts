/** Keeps what was entered to try each checkpoint. It lasts as long as the browser's tab. */

import { create } from "zustand";
import { createJSONStorage, persist } from "zustand/middleware";
import type { Checkpoint } from "../api/types";
import type { TypedRow } from "./rows";

export interface EnteredSample {
  rows: TypedRow[];
  /** Holds the rows to forecast, where columns are known ahead. */
  future?: TypedRow[];
  /** Holds the dataset's row that `rows` was taken from, until it is edited. */
  taken?: Record<string, unknown>;
  series?: number;
}

type EnteredSamples = { latestFirst: [key: string, entered: EnteredSample][] };

const MAX_ENTERED_SAMPLES = 20;
/** Limits what is stored, as a tab's storage holds about five million. The rest is kept until a reload. */
const MAX_STORED_CHARACTERS = 4_000_000;

function storable({ latestFirst }: EnteredSamples): EnteredSamples {
  let room = MAX_STORED_CHARACTERS;
  const fitting = latestFirst.filter((entry) => {
    const size = JSON.stringify(entry).length;
    if (size > room) return false;
    room -= size;
    return true;
  });
  return { latestFirst: fitting };
}

const useEnteredSamples = create(
  persist<EnteredSamples>(() => ({ latestFirst: [] }), {
    name: "layersmith:trials",
    storage: createJSONStorage(() => sessionStorage),
    partialize: storable,
  }),
);

export function useEnteredSample({
  id,
  created_at,
}: Checkpoint): [EnteredSample | undefined, (entered: EnteredSample) => void] {
  // With another data folder, the same id means another checkpoint.
  const key = `${id} ${created_at}`;
  const keep = (entered: EnteredSample) =>
    useEnteredSamples.setState(({ latestFirst }) => ({
      latestFirst: [
        [key, entered],
        ...latestFirst.filter(([other]) => other !== key).slice(0, MAX_ENTERED_SAMPLES - 1),
      ],
    }));
  return [useEnteredSamples(({ latestFirst }) => latestFirst.find(([each]) => each === key)?.[1]), keep];
}
