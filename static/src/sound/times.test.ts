import { expect, test } from "vitest";
import { formatSeconds, stretchesOf } from "./times";

test("overlapping windows become stretches that meet, and equal neighbours are joined", () => {
  const answers = Object.entries({ 1: "yes", 2: "yes", 3: "no", 7: "no" });
  const windows = answers.map(([start, answer]) => ({
    start: Number(start),
    end: Number(start) + 2,
    answer,
  }));
  expect(stretchesOf(windows)).toEqual([
    { start: 1, end: 3.5, answer: "yes" },
    { start: 3.5, end: 5, answer: "no" },
    { start: 7, end: 9, answer: "no" },
  ]);
});

test("a place has minutes from the first on", () => {
  expect([0.254, 63.5, 119.97].map(formatSeconds)).toEqual(["0.25 s", "1:03.5", "2:00.0"]);
});
