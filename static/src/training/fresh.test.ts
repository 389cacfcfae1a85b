import { expect, test } from "vitest";
import { freshStart } from "./fresh";

test.each([
  [[], [], undefined],
  [[], ["fc.weight", "fc.bias"], false],
  [[], ["body.0.fc.weight", "body.1.fc.weight"], true],
  [["fc.weight"], [], true],
])("missing %j and misshapen %j warn: %s", (missing, misshapen, warns) => {
  expect(freshStart({ missing, misshapen })?.isWarning).toBe(warns);
});
