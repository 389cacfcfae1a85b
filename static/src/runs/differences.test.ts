import { expect, test } from "vitest";
import type { Graph } from "../document/graph";
import { differences, graphDifferences } from "./differences";

const before: Graph = {
  args: { width: 8 },
  layers: [
    { name: "x", type: "Input", position: [0, 0] },
    { name: "fc", type: "Linear", config: { out_features: "$width" } },
    { name: "body", type: "Unit" },
  ],
  blocks: { Unit: { layers: [{ name: "drop", type: "Dropout", config: { p: 0.1 } }] } },
};

test("settings differ by path, and null is the same as absent", () => {
  const first = { optimizer: { lr: 0.1, betas: [0.9, 0.99] }, schedule: null, freeze: [] };
  const second = { optimizer: { lr: 0.2, betas: [0.9, 0.99] }, schedule: { type: "StepLR" } };
  expect(differences([first, second])).toEqual([
    { path: "optimizer.lr", values: ["0.1", "0.2"] },
    { path: "schedule.type", values: [undefined, "StepLR"] },
  ]);
});

test("moving a layer or spelling out its input changes nothing", () => {
  const layers = before.layers.map((layer, index) => ({
    ...layer,
    position: [9, 9] as [number, number],
    inputs: before.layers.slice(Math.max(0, index - 1), index).map(({ name }) => name),
  }));
  expect(graphDifferences([before, { ...before, layers }])).toEqual([]);
});

test("a change inside a block or to an arg is named, but not one to a stand-in for data", () => {
  const blocks = { Unit: { layers: [{ name: "drop", type: "Dropout", config: { p: 0.5 } }] } };
  const after = { ...before, args: { width: 16, outputs: 3 }, blocks };
  const found = graphDifferences([before, after]);
  expect(found.map(({ path }) => path)).toEqual(["$width", "block Unit.drop.p"]);
});
