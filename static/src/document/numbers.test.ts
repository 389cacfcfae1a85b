import { expect, test } from "vitest";
import { withPoint } from "./numbers";

test("a decimal comma becomes a point unless it could part thousands", () => {
  expect(["81,5", "-0,125", "442.357,01", "1234,567"].map(withPoint)).toEqual([
    "81.5",
    "-0.125",
    "442357.01",
    "1234.567",
  ]);
  const unchanged = ["1,234", "1,234.5", "1,2,3", "81.5", ","];
  expect(unchanged.map(withPoint)).toEqual(unchanged);
});
