import { expect, test } from "vitest";
import { formatValues, readValues } from "./typed";

const COUNT = { type: "integer", minimum: 1 };
const SIZES = { anyOf: [COUNT, { type: "array", items: COUNT }] };

test("commas or spaces part the values, and none counts twice", () => {
  expect(readValues("16, 32 64,16,", COUNT)).toEqual({ value: [16, 32, 64] });
  expect(readValues("64,128,256 1,024", COUNT)).toEqual({ value: [64, 128, 256, 1024] });
  expect(readValues("1e-3; 0.01", { type: "number" })).toEqual({ value: [0.001, 0.01] });
});

test.each([
  ["0,001, 0,01", [0.001, 0.01]],
  ["0, 0,1, 0,25", [0, 0.1, 0.25]],
  ["0,5; 1; 1,5", [0.5, 1, 1.5]],
  ["0,0.1,0.2", [0, 0.1, 0.2]],
  ["1,2,5", [1, 2, 5]],
])("%s has one reading", (text, value) => {
  expect(readValues(text, { type: "number" })).toEqual({ value });
});

test.each(["0,1,0,2", "0,001,0,01", "1,5", "1, 2,5"])("%s has two readings, and is refused", (text) => {
  expect(readValues(text, { type: "number" })).toEqual({ fault: expect.stringContaining("is unclear") });
});

test("sizes are read as they are shown", () => {
  const sizes = [3, [3, 5]];
  expect(readValues(formatValues(sizes), SIZES)).toEqual({ value: sizes });
});

test.each([
  ["8, 0", "“0” will not do. It must be at least 1."],
  ["8, 1.5", "“1.5” will not do. Enter a whole number."],
  ["$width", "“$width” will not do. Enter the value itself, not an argument."],
])("%s is refused", (text, fault) => {
  expect(readValues(text, COUNT)).toEqual({ fault });
});
