import { expect, test } from "vitest";
import type { Graph } from "../document/graph";
import { sketchOf } from "./sketch";

const FAMILIES = new Map(
  Object.entries({ Input: "Input", Linear: "Dense", ReLU: "Activation", Add: "Merge" }),
);
const layer = (name: string, type: string, ...inputs: string[]) => ({
  name,
  type,
  inputs: inputs[0] ? inputs : undefined,
});

function drawn(graph: Graph): string[] {
  return sketchOf(graph, FAMILIES).map(
    ({ family, column, lane, inputs }) =>
      `${family} ${column},${lane} <${inputs.map((input) => input.column)}`,
  );
}

test("a block is opened, its shortcut is kept, and activations are passed over", () => {
  const body = [
    layer("x", "Input"),
    layer("fc", "Linear"),
    layer("act", "ReLU"),
    layer("sum", "Add", "act", "x"),
  ];
  const layers = [layer("in", "Input"), layer("block", "Residual"), layer("head", "Linear")];
  expect(drawn({ layers, blocks: { Residual: { layers: body } } })).toEqual([
    "Input 0,0 <",
    "Dense 1,0 <0",
    "Merge 2,0 <1,0",
    "Dense 3,0 <2",
  ]);
});

test("a second input keeps a lane of its own until it is merged", () => {
  const layers = [
    layer("a", "Input"),
    layer("b", "Input"),
    layer("fc", "Linear"),
    layer("sum", "Add", "fc", "a"),
  ];
  expect(drawn({ layers })).toEqual(["Input 0,0 <", "Input 0,1 <", "Dense 1,1 <0", "Merge 2,0 <1,0"]);
});
