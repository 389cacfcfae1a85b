import { expect, test } from "vitest";
import type { Trial } from "./queries";
import { describeCounts, leaderboardOrder, ranking } from "./ranking";

const TRIALS = (
  [
    ["skipped", null],
    ["succeeded", 0.5],
    ["failed", 0.1],
    ["stopped", 0.9],
    ["succeeded", 0.5],
    ["running", 0.2],
  ] as const
).map(([status, score], index) => ({ number: index + 1, status, score }) as Trial);

const numbers = (trials: Trial[]) => trials.map(({ number }) => number);

test("a trial that failed or is under way has no rank, and of equals the earlier leads", () => {
  expect(numbers(ranking(TRIALS, false))).toEqual([2, 5, 4]);
  expect(numbers(ranking(TRIALS, true))).toEqual([4, 2, 5]);
});

test("the leaderboard starts with what is under way, and ends with what was stepped over", () => {
  expect(numbers(leaderboardOrder(TRIALS, ranking(TRIALS, false)))).toEqual([6, 2, 5, 4, 3, 1]);
});

test("the counts leave out what is zero", () => {
  const counts = { succeeded: 2, stopped: 1, failed: 0, running: 1, skipped: 4 };
  expect(describeCounts({ counts })).toBe("2 finished, 1 stopped early · 4 stepped over");
});
