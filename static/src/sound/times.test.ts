import { expect, test } from "vitest";
import { formatSeconds, stretchesOf } from "./times";

test("overlapping windows become stretches that meet, and equal neighbours are joined", () => {
  const answers = [undefined, "yes", "yes", "no"];
  const windows = answers.map((answer, index) => ({ start: index, end: index + 2, answer }));
  expect(stretchesOf(windows)).toEqual([
    { start: 0, end: 1.5, answer: undefined },
    { start: 1.5, end: 3.5, answer: "yes" },
    { start: 3.5, end: 5, answer: "no" },
  ]);
});

test("a place has minutes from the first on", () => {
  expect([0.254, 63.5, 119.97].map(formatSeconds)).toEqual(["0.25 s", "1:03.5", "2:00.0"]);
});
