import { expect, test } from "vitest";
import { formatValue, parseValue, type Schema } from "./values";

const integer: Schema = { type: "integer" };
const number: Schema = { type: "number" };
const shape: Schema = { anyOf: [{ type: "array" }, { type: "null" }] };
const padding: Schema = { anyOf: [integer, { type: "array" }, { type: "string", enum: ["same", "valid"] }] };
const factors: Schema = { anyOf: [number, { type: "array", items: number }] };

test.each<[string, Schema, unknown]>([
  [" 32 ", integer, 32],
  ["", integer, undefined],
  ["1e-5", number, 1e-5],
  ["$rate", number, "$rate"],
  ["($max + 1) * 2", integer, "($max + 1) * 2"],
  ["13", shape, [13]],
  ["1x28X28", shape, [1, 28, 28]],
  ["(1, 28, 28)", shape, [1, 28, 28]],
  ["$depth × 8", shape, ["$depth", 8]],
  ["2", padding, 2],
  ["2 3", padding, [2, 3]],
  ["-1, 4, 2, 2", shape, [-1, 4, 2, 2]],
  ["1.5", factors, 1.5],
  ["1.5 x 2", factors, [1.5, 2]],
  ["Same", padding, "same"],
])("%j is read, and read again once shown", (text, schema, value) => {
  expect(parseValue(text, schema)).toEqual({ value });
  expect(parseValue(formatValue(value), schema)).toEqual({ value });
});

test.each<[string, Schema, string]>([
  ["1.5", integer, "Enter a whole number."],
  ["0,5", number, "Enter a number such as 0.5."],
  ["Infinity", number, "Enter a number such as 0.5."],
  ["1.5 x 2", shape, "Enter sizes such as 3 × 5."],
  ["x", shape, "Enter sizes such as 3 × 5."],
  ["full", padding, "Enter a whole number, sizes such as 3 × 5, “same”, or “valid”."],
])("%j is refused with what to enter", (text, schema, fault) => {
  expect(parseValue(text, schema)).toEqual({ fault });
});
