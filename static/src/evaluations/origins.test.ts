import { expect, test } from "vitest";
import { describeOrigin } from "./origins";

test.each([
  [{}, "Row 7"],
  [{ split: "test" }, "Row 7 of the test split"],
  [{ split: "test", file: "my_test.csv", unit: "line" }, "Line 7 of my_test.csv"],
  [{ split: "test", image: "cats/a_1.png" }, "cats/a_1.png"],
  [{ file: "labels.xlsx", image: "a.png" }, "a.png, row 7 of labels.xlsx"],
] as const)("%o", (known, text) => {
  expect(describeOrigin({ file: null, unit: "row", number: 7, split: null, image: null, ...known })).toBe(
    text,
  );
});
