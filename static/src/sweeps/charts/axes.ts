/** Finds where a value lies along an axis, from 0 at its start to 1 at its end. */

import { ticksOf } from "../../charts/ticks";
import { formatCompact, formatNumber, formatShare } from "../../shell/format";
import { isShare } from "../../training/metrics";
import type { Sweep } from "../queries";
import type { Scored } from "../ranking";
import { type Dimension, formatSetting } from "../space";

export interface Axis {
  place: (value: unknown) => number;
  ticks: [place: number, label: string][];
}

const MAX_TICKS = 7;
/** Values this many times apart would crowd one end of an even axis, and get a logarithmic one. */
const LOG_RATIO = 6;
/** A score is far behind at this many times the distance to the best that three trials in four are within. */
const FAR_BEHIND = 3;
const OFF_SCALE_ROOM = 0.12;

function thinned<T>(items: T[], maximum: number): T[] {
  const stride = Math.ceil(items.length / maximum);
  return items.filter((_, index) => index % stride === 0);
}

function logTicks(low: number, high: number): [number, string][] {
  const [first, last] = [Math.floor(Math.log10(low)), Math.ceil(Math.log10(high))];
  const withDigits = (digits: number[]) =>
    Array.from({ length: last - first + 1 }, (_, n) => digits.map((digit) => Number(`${digit}e${first + n}`)))
      .flat()
      .filter((at) => at >= low && at <= high);
  const values = [[1], [1, 3], [1, 2, 5]].map(withDigits).find(({ length }) => length >= 3);
  if (!values) return ticksOf([low, high]);
  return thinned(values, MAX_TICKS).map((at) => [at, at >= 1e3 ? formatCompact(at) : formatNumber(at)]);
}

type Format = (value: number) => string;

function numberAxis(low: number, high: number, isLog = false, format?: Format): Axis {
  if (low >= high) return { place: () => 0.5, ticks: [[0.5, (format ?? formatNumber)(low)]] };
  const scale = isLog ? Math.log : Number;
  const place = (value: unknown) => (scale(Number(value)) - scale(low)) / (scale(high) - scale(low));
  const ticks = isLog ? logTicks(low, high) : ticksOf([low, high]);
  return { place, ticks: ticks.map(([at, label]) => [place(at), format?.(at) ?? label]) };
}

export function axisOver(values: number[], format?: Format): Axis {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  return numberAxis(low, high, low > 0 && high >= LOG_RATIO * low, format);
}

/**
 * Returns an axis with the best score at its end. One that is far behind would squeeze the others, so it lies
 * off the scale.
 */
export function scoreAxis(sweep: Pick<Sweep, "metric" | "higher_is_better">, ranked: Scored[]): Axis {
  const scores = ranked.map(({ score }) => score);
  const best = scores[0];
  if (best === undefined) return { place: () => 0.5, ticks: [] };
  const behind = (score: unknown) => Math.abs(Number(score) - best);
  const usual = behind(scores[Math.floor(0.75 * (scores.length - 1))]);
  const isNear = (score: unknown) => scores.length < 5 || usual === 0 || behind(score) <= FAR_BEHIND * usual;
  const near = axisOver(scores.filter(isNear), isShare(sweep.metric) ? formatShare : undefined);
  const start = scores.every(isNear) ? 0 : OFF_SCALE_ROOM;
  const turned = (at: number) => start + (1 - start) * (sweep.higher_is_better ? at : 1 - at);
  const ticks: Axis["ticks"] = near.ticks.map(([at, label]) => [turned(at), label]);
  return {
    place: (score) => (isNear(score) ? turned(near.place(score)) : 0),
    ticks: start > 0 ? [[0, "Worse"], ...ticks] : ticks,
  };
}

/** Returns a setting's axis. Only the values that were `tried` tell whether a range gives whole numbers. */
export function dimensionAxis(dimension: Dimension, tried: unknown[] = []): Axis {
  if (!Array.isArray(dimension)) {
    const { low, high, log } = dimension;
    const isFew = high - low < MAX_TICKS && tried.length > 0 && [low, high, ...tried].every(Number.isInteger);
    return isFew
      ? dimensionAxis(Array.from({ length: high - low + 1 }, (_, n) => low + n))
      : numberAxis(low, high, log);
  }
  const isNumbers = dimension.every((one) => typeof one === "number");
  const values = isNumbers ? dimension.toSorted((a, b) => a - b) : dimension;
  const texts = values.map((value) => JSON.stringify(value));
  const place = (value: unknown) =>
    values.length > 1 ? texts.indexOf(JSON.stringify(value)) / (values.length - 1) : 0.5;
  return {
    place,
    ticks: thinned(values, 2 * MAX_TICKS).map((value) => [place(value), formatSetting(value)]),
  };
}
