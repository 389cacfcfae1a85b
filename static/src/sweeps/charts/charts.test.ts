import { expect, test } from "vitest";
import type { Scored } from "../ranking";
import { dimensionAxis, scoreAxis } from "./axes";
import { passing } from "./brushing";
import { frontier } from "./frontier";

const LOSS = { metric: "val_loss", higher_is_better: false };

function ranked(...scores: number[]): Scored[] {
  return scores.map((score, index) => ({ number: index + 1, score }) as Scored);
}

test("a log axis gives each power of ten the same room", () => {
  const { place, ticks } = dimensionAxis({ low: 1e-4, high: 1, log: true });
  expect(place(0.01)).toBeCloseTo(0.5);
  expect(ticks.map(([, label]) => label)).toEqual(["0.0001", "0.001", "0.01", "0.1", "1"]);
});

test("a short range of whole numbers has no tick between them", () => {
  expect(dimensionAxis({ low: 1, high: 3 }, [2]).ticks.map(([, label]) => label)).toEqual(["1", "2", "3"]);
  expect(dimensionAxis({ low: 1, high: 3 }, [2, 1.5]).place(1.5)).toBe(0.25);
});

test("a list's numbers stand in order, and its other values as they were given", () => {
  expect(dimensionAxis([64, 8, 16]).place(16)).toBe(0.5);
  expect(dimensionAxis([true, false]).ticks).toEqual([
    [0, "Yes"],
    [1, "No"],
  ]);
  expect(dimensionAxis([null, { type: "StepLR" }]).place({ type: "StepLR" })).toBe(1);
  expect(dimensionAxis([7]).place(7)).toBe(0.5);
});

test("the best score is at the end, whichever way the metric runs", () => {
  expect([0.2, 0.6].map(scoreAxis(LOSS, ranked(0.2, 0.6)).place)).toEqual([1, 0]);
  const accuracy = scoreAxis({ metric: "val_accuracy", higher_is_better: true }, ranked(0.9, 0.5));
  expect([0.9, 0.5].map(accuracy.place)).toEqual([1, 0]);
  expect(accuracy.ticks.at(-1)?.[1]).toBe("90%");
  expect(scoreAxis(LOSS, ranked(0.3)).place(0.3)).toBe(0.5);
});

test("a score that is far behind does not squeeze the others", () => {
  const { place, ticks } = scoreAxis(LOSS, ranked(0.1, 0.2, 0.3, 0.4, 1e9));
  expect([place(1e9), ticks[0]]).toEqual([0, [0, "Worse"]]);
  expect(place(0.1) - place(0.4)).toBeGreaterThan(0.8);
});

test("a trial is picked if it lies within the range on every axis that has one", () => {
  const sweep = { ...LOSS, space: { epochs: [1, 2, 3] } };
  const trials = ranked(1, 2, 3).map((trial) => ({ ...trial, values: { epochs: trial.number } }));
  expect(passing(sweep, trials, {})).toBeUndefined();
  expect(passing(sweep, trials, { epochs: [1, 0.4] })).toEqual(new Set([2, 3]));
  expect(passing(sweep, trials, { epochs: [1, 0.4], score: [0.4, 1] })).toEqual(new Set([2]));
});

test("the best trade-offs are those that nothing smaller beats", () => {
  const sizes = [50, 80, 50, 20, 30, 10, 5];
  const best = frontier(ranked(1, 2, 3, 4, 5, 6, 6), ({ number }) => sizes[number - 1] ?? 0);
  expect(best.map(({ number }) => number)).toEqual([7, 4, 1]);
});
