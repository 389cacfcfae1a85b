import { expect, test } from "vitest";
import { isModelJson } from "./modelJson";

test.each([
  ['{"format": 1, "layers": []}', true],
  ['{"layers": [{"name": "x", "type": "Input"}]}', true],
  ['{"class_name": "Sequential", "config": {"layers": []}}', true],
  ['{"layers": [{"name": "top", "type": "clay", "depth": 3}]}', false],
  ['{"format": "v2", "layers": [1, 2]}', false],
  ['[{"layers": 3}]', false],
  ['{"layers": 3}\n{"layers": 4}', false],
])("%s", (text, expected) => {
  expect(isModelJson(text)).toBe(expected);
});
