import { expect, test } from "vitest";
import { ordered } from "./order";

test("names go by the numbers in them, and what has no value is last both ways", () => {
  const names = ["Run 10", undefined, "run 9", "best"];
  expect(ordered([0, 1, 2, 3], { value: (place) => names[place] }, 1)).toEqual([3, 2, 0, 1]);
  expect(ordered([0, 1, 2, 3], { value: (place) => names[place] }, -1)).toEqual([0, 2, 3, 1]);
});

test("a score is ranked among those of its own metric", () => {
  const scores = ["accuracy 0.7", "r2 0.8", "accuracy 0.9", "r2 0.1"];
  const ordering = { value: (text: string) => Number(text.split(" ")[1]), kind: (text: string) => text[0] };
  expect(ordered(scores, ordering, -1)).toEqual(["accuracy 0.9", "accuracy 0.7", "r2 0.8", "r2 0.1"]);
});
