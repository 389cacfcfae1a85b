/** Chooses the colours of a map's points: by class, or along a ramp by value. */

import { formatAnswer } from "./parts";
import type { MapPoint } from "./queries";

export interface Colouring {
  of: (point: MapPoint) => string;
  /** Lists the classes, the most frequent first. It is empty for numbers. */
  classes: [name: string, colour: string][];
  range?: [low: number, high: number];
}

const GOLDEN_ANGLE = 137.5;

export const rampAt = (share: number) => `oklch(${0.52 + 0.26 * share} 0.15 ${280 - 200 * share})`;

export function byClass(points: MapPoint[], palette: string[]): Colouring {
  const counts = new Map<string, number>();
  for (const name of points.map(({ actual }) => formatAnswer(actual)))
    counts.set(name, (counts.get(name) ?? 0) + 1);
  const names = [...counts].sort(([a, m], [b, n]) => n - m || a.localeCompare(b)).map(([name]) => name);
  const spread = (place: number) =>
    `oklch(${0.58 + 0.09 * (place % 3)} 0.16 ${(place * GOLDEN_ANGLE) % 360})`;
  const colours = new Map(
    names.map((name, place) => [name, (names.length <= palette.length && palette[place]) || spread(place)]),
  );
  return { of: ({ actual }) => colours.get(formatAnswer(actual)) ?? "", classes: [...colours] };
}

/** Colours by one column's value. The ramp ends short of the extremes, which would leave the rest one colour. */
export function byValue(points: MapPoint[], column: number): Colouring {
  const numberOf = ({ actual }: MapPoint) => Number(actual[column]);
  const sorted = points.map(numberOf).sort((a, b) => a - b);
  const margin = Math.floor(sorted.length * 0.02);
  const [low = 0, high = 0] = [sorted[margin], sorted.at(-1 - margin)];
  const of = (point: MapPoint) =>
    rampAt(Math.min(1, Math.max(0, (numberOf(point) - low) / (high - low || 1))));
  return { of, classes: [], range: [low, high] };
}
