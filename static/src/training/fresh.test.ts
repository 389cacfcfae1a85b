import { expect, test } from "vitest";
import { freshStart } from "./fresh";

test.each([
  [[], [], undefined],
  [[], ["fc.weight", "fc.bias"], false],
  [[], ["body.0.fc.weight", "body.1.fc.weight"], true],
  [["fc.weight"], [], true],
])("missing %j and misshapen %j warn: %s", (missing, misshapen, warns) => {
  expect(freshStart({ missing, misshapen, unused: ["old.weight"] })?.isWarning).toBe(warns);
});

test("a head added to a whole backbone is no warning", () => {
  const missing = ["standardize.running_mean", "head.weight", "head.bias"];
  expect(freshStart({ missing, misshapen: [], unused: [] })).toEqual({
    text: "`standardize` and `head` started afresh. The rest came from the checkpoint.",
    isWarning: false,
  });
  expect(freshStart({ missing, misshapen: ["fc.weight"], unused: [] })?.isWarning).toBe(false);
});
