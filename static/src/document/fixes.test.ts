import { expect, test } from "vitest";
import { applyEdit, type Patch } from "./edits";
import { findLayer, type Graph } from "./graph";
import { NODE } from "./layout";

const residual: Graph = {
  layers: [
    { name: "x", type: "Input", position: [0, 0] },
    { name: "conv", type: "Conv2d", position: [0, 72] },
    { name: "sum", type: "Add", inputs: ["conv", "x"], position: [0, 144] },
  ],
};

function inserting(name: string, source: string, inputs: string[]): Graph {
  const patch: Patch = [
    { op: "add", path: "/layers/2/inputs", value: inputs },
    { op: "add", path: "/layers/2", value: { name, type: "Conv2d", inputs: [source] } },
  ];
  return applyEdit(residual, { kind: "patch", patch });
}

test("a layer patched into a chain pushes its readers down, and leaves the old document alone", () => {
  const before = structuredClone(residual);
  const graph = inserting("mid", "conv", ["mid", "x"]);
  expect(graph.layers.map(({ position }) => position?.join())).toEqual(["0,0", "0,72", "0,144", "0,216"]);
  expect(residual).toEqual(before);
});

test("a layer patched into a shortcut goes beside the main branch", () => {
  const graph = inserting("side", "x", ["conv", "side"]);
  const [x, y] = findLayer(graph, "side")?.position ?? [];
  expect(x).toBeGreaterThan(NODE.width);
  expect(y).toBe(72);
  expect(findLayer(graph, "sum")?.position).toEqual([0, 144]);
});
