import { expect, test } from "vitest";
import { type Cell, MAX_CLASSES, mistakesOf, shownClasses } from "./matrix";

const cells: Cell[] = [
  [5, 5, 900],
  ...[...Array(400).keys()].map((n): Cell => [999 - n, n, 400 - n]),
  [7, 600, 1],
];

test("a few classes are all shown, in their order", () => {
  expect(shownClasses(3, [[2, 1, 4]], 2)).toEqual([0, 1, 2]);
});

test("of many, the most confused are shown, or those that one class is confused with", () => {
  const shown = shownClasses(1000, mistakesOf(cells));
  expect([shown.length, ...shown.slice(0, 4)]).toEqual([MAX_CLASSES, 999, 0, 998, 1]);
  expect(shownClasses(1000, mistakesOf(cells, 7), 7)).toEqual([7, 992, 600]);
  expect(shownClasses(1000, [])).toHaveLength(MAX_CLASSES);
});
