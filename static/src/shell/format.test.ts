import { expect, test } from "vitest";
import { formatNumber } from "./format";

test("a loss that has reached zero has no sign", () => {
  expect([-0, 0, -0.5].map((value) => formatNumber(value))).toEqual(["0", "0", "-0.5"]);
});
