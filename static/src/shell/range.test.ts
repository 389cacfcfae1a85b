import { expect, test } from "vitest";
import { rangeFault } from "./range";

const SHARE = { type: "number", minimum: 0, exclusiveMaximum: 1 };
const POSITIVE = { type: "number", exclusiveMinimum: 0, maximum: 5 };
const SEVERAL = { anyOf: [POSITIVE, { type: "array", items: POSITIVE }, { type: "null" }] };

test.each([
  [0, SHARE, undefined],
  [-0.1, SHARE, "It must be at least 0."],
  [1, SHARE, "It must be under 1."],
  [5, SEVERAL, undefined],
  [6, SEVERAL, "It must be at most 5."],
  [[1, 0], SEVERAL, "It must be over 0."],
  [undefined, SHARE, undefined],
])("the range of %j", (value, schema, fault) => {
  expect(rangeFault(value, schema)).toBe(fault);
});
