import { expect, test } from "vitest";
import { rowOf } from "./rows";

test.each([
  ["0,5 1,25", [0.5, 1.25]],
  ["0,5, 2", [0.5, 2]],
  ["0,5", [0, 5]],
  ["[1.5, 2]", [1.5, 2]],
])("%s is two numbers", (x, numbers) => {
  expect(rowOf({ x }, [{ column: "x", type: "array", shape: [2], classes: null }])).toEqual({ x: numbers });
});
