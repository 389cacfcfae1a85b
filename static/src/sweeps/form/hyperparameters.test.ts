import { expect, test, vi } from "vitest";
import type { Graph } from "../../document/graph";
import type { Kind } from "../../editor/catalogue";
import { argHyperparameters } from "./hyperparameters";

// The tasks' views need a browser.
vi.mock("../../tasks/registry", () => ({ taskView: () => ({}) }));

const SHARE = { type: "number", minimum: 0, maximum: 1 };
const KINDS = [
  { type: "Dropout", family: "Regularization", config: { properties: { p: SHARE } } },
  { type: "ReLU", family: "Activation", config: {} },
  { type: "GELU", family: "Activation", config: {} },
  { type: "Threshold", family: "Activation", config: { required: ["value"] } },
] as Kind[];

const GRAPH = {
  args: { rate: 0, act: "ReLU", depth: 2, spare: 3, outputs: 10 },
  blocks: {
    Unit: {
      args: { share: 0.5, spare: 0.5 },
      layers: [
        { name: "drop", type: "Dropout", config: { p: "$share" } },
        { name: "other", type: "Dropout", config: { p: "$spare" } },
        { name: "act", type: "$act" },
      ],
    },
  },
  layers: [{ name: "body", type: "Unit", repeat: "$depth", config: { share: "$rate" } }],
} as Graph;

test("an arg takes after the setting that reads it, through blocks", () => {
  expect(Object.fromEntries(argHyperparameters(GRAPH, { depth: 4 }, KINDS))).toEqual({
    "args.rate": { key: "p", schema: SHARE, value: 0 },
    "args.act": { key: "type", schema: { enum: ["ReLU", "GELU"] }, value: "ReLU" },
    "args.depth": { key: "repeat", schema: { type: "integer", minimum: 1 }, value: 4 },
    // The block's own `spare` hides the model's.
    "args.spare": { key: "spare", schema: { type: "integer" }, value: 3 },
  });
});
