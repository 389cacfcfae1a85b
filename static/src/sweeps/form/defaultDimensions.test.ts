import { expect, test } from "vitest";
import type { Schema } from "../../document/values";
import { converted, defaultDimension } from "./defaultDimensions";

const COUNT: Schema = { type: "integer", minimum: 1 };
const SHARE: Schema = { type: "number", minimum: 0, maximum: 1 };

test.each([
  ["lr", { type: "number" }, 0.003, { low: 0.0003, high: 0.03, log: true }],
  ["weight_decay", { type: "number" }, 0, { low: 1e-6, high: 0.1, log: true }],
  ["p", SHARE, 0.1, { low: 0, high: 0.5 }],
  ["gamma", SHARE, 0.9, { low: 0.23, high: 1, log: true }],
  ["shift", { type: "number", maximum: 0.5 }, 0, { low: 0, high: 0.25 }],
  ["out_features", COUNT, 128, [32, 64, 128, 256]],
  ["out_features", COUNT, 100, [32, 64, 100, 256]],
  ["nhead", COUNT, 2, [1, 2, 4]],
  ["repeat", COUNT, 1, [1, 2, 3]],
  ["num_layers", { ...COUNT, maximum: 64 }, 64, [63, 64]],
  ["kernel_size", COUNT, 1, [1, 3]],
  ["bias", { type: "boolean" }, true, [true, false]],
  ["type", { enum: ["ELU", "ReLU", "Mish", "GELU", "Softmax"] }, "Mish", ["ReLU", "Mish", "GELU"]],
])("%s at %j, now %j", (key, schema, value, proposal) => {
  expect(defaultDimension({ key, schema, value })).toEqual(proposal);
});

test("a list and a range turn into each other over the same ground", () => {
  const width = { key: "width", schema: COUNT, value: 64 };
  expect(converted([64, 16, 256], width)).toEqual({ low: 16, high: 256, log: true });
  expect(converted({ low: 16, high: 256, log: true }, width)).toEqual([16, 64, 256]);
  expect(converted({ low: 1, high: 2 }, width)).toEqual([1, 2]);
  expect(converted({ low: 0, high: 0.5 }, { key: "p", schema: SHARE, value: 0 })).toEqual([0, 0.25, 0.5]);
});
