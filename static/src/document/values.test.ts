import { expect, test } from "vitest";
import { formatValue, parseValue, type Schema, schemaOfValue } from "./values";

const integer: Schema = { type: "integer" };
const number: Schema = { type: "number" };
const shape: Schema = { anyOf: [{ type: "array" }, { type: "null" }] };
const padding: Schema = { anyOf: [integer, { type: "array" }, { type: "string", enum: ["same", "valid"] }] };
const factors: Schema = { anyOf: [number, { type: "array", items: number }] };
const arg = schemaOfValue(1) as Schema;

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
  ["0,5", number, 0.5],
  ["2,5e-3", number, 0.0025],
  ["1,024", integer, 1024],
  ["1,000,000", integer, 1e6],
  ["1,024", padding, 1024],
  ["3,3", padding, [3, 3]],
  ["0,1", padding, [0, 1]],
  ["3,224,224", shape, [3, 224, 224]],
  ["0,9, 0,999", factors, [0.9, 0.999]],
  ["0.9,0.999", factors, [0.9, 0.999]],
  ["1,5 x 2", factors, [1.5, 2]],
  ["0,25", arg, 0.25],
  ["3 × 5", arg, [3, 5]],
  ["ReLU6", arg, "ReLU6"],
  ["2,40-45", { type: "string" }, "2,40-45"],
  ["Same", padding, "same"],
])("%j is read, and read again once shown", (text, schema, value) => {
  expect(parseValue(text, schema)).toEqual({ value });
  expect(parseValue(formatValue(value), schema)).toEqual({ value });
});

test.each<[string, Schema, string]>([
  ["1.5", integer, "Enter a whole number."],
  ["0,5,", number, "Enter a number such as 0.5."],
  ["0x10", number, "Enter a number such as 0.5."],
  ["1,024", number, "The comma can mean two things. Write 1024 or 1.024."],
  ["1,500", arg, "The comma can mean two things. Write 1500 or 1.500."],
  ["1,5", integer, "Enter a whole number."],
  ["1.024", integer, "Enter a whole number."],
  ["1 024", integer, "Enter a whole number."],
  ["1 024", padding, "“024” is unclear. Write a list as 8, 1500, with a space after each comma."],
  ["1,500", padding, "“1,500” is unclear. Write a list as 8, 1500, with a space after each comma."],
  ["1,5", factors, "“1,5” is unclear. Write a list as 0.5, 1500, with a space after each comma."],
  ["0.5o", arg, "Enter a number such as 0.5 or sizes such as 3 × 5."],
  ["Infinity", number, "Enter a number such as 0.5."],
  ["1.5 x 2", shape, "Enter sizes such as 3 × 5."],
  ["x", shape, "Enter sizes such as 3 × 5."],
  ["full", padding, "Enter a whole number, sizes such as 3 × 5, “same”, or “valid”."],
])("%j is refused with what to enter", (text, schema, fault) => {
  expect(parseValue(text, schema)).toEqual({ fault });
});
