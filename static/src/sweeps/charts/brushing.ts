/** Finds the axes of the parallel plot, and the trials within the ranges that are dragged on them. */

import type { Sweep } from "../queries";
import { formatScore, type Scored, scoreTitle } from "../ranking";
import { formatSetting, settingTitle } from "../space";
import { type Axis, dimensionAxis, scoreAxis } from "./axes";

/** Holds two places on each brushed axis, by its key. */
export type Brushes = Record<string, [number, number]>;

export interface Coordinate {
  key: string;
  title: string;
  ticks: Axis["ticks"];
  place: (trial: Scored) => number;
  label: (trial: Scored) => string;
}

type Searched = Pick<Sweep, "space" | "metric" | "higher_is_better">;

export function coordinatesOf(sweep: Searched, ranked: Scored[]): Coordinate[] {
  const settings = Object.entries(sweep.space).map(([key, dimension]): Coordinate => {
    const { ticks, place } = dimensionAxis(
      dimension,
      ranked.map(({ values }) => values[key]),
    );
    return {
      key,
      title: settingTitle(key),
      ticks,
      place: ({ values }) => place(values[key]),
      label: ({ values }) => formatSetting(values[key]),
    };
  });
  const { ticks, place } = scoreAxis(sweep, ranked);
  const score: Coordinate = {
    key: "score",
    title: scoreTitle(sweep),
    ticks,
    place: (trial) => place(trial.score),
    label: (trial) => formatScore(sweep, trial.score),
  };
  return [...settings, score];
}

export function passing(sweep: Searched, ranked: Scored[], brushes: Brushes): Set<number> | undefined {
  if (Object.keys(brushes).length === 0) return undefined;
  const coordinates = coordinatesOf(sweep, ranked);
  const passes = (trial: Scored) =>
    coordinates.every(({ key, place }) => {
      const ends = brushes[key];
      return !ends || (Math.min(...ends) <= place(trial) && place(trial) <= Math.max(...ends));
    });
  return new Set(ranked.filter(passes).map(({ number }) => number));
}
