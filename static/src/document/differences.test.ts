import { expect, test } from "vitest";
import { changedLayers, describeDifferences } from "./differences";
import type { Graph, Layer } from "./graph";

const x: Layer = { name: "x", type: "Input" };
const fc: Layer = { name: "fc", type: "Linear", config: { out_features: "$width", bias: false } };
const body: Layer = { name: "body", type: "Outer" };
const head: Layer = { name: "head", type: "Linear", config: { out_features: 3 } };
const blocks = { Outer: { layers: [x, { name: "inner", type: "Inner" }] }, Inner: { layers: [x, fc] } };
const canvas: Graph = { args: { width: 8, spare: 1 }, layers: [x, body, head], blocks };

test.each<[Partial<Graph>, string[], string]>([
  [{}, [], "It is the same as the canvas."],
  [{ args: { spare: 1, width: 8 } }, [], "It is the same as the canvas."],
  [{ layers: [{ ...x, position: [1, 2] }, body, head] }, [], "only in its layout"],
  [{ args: { width: 4, spare: 1 } }, ["body"], "`$width` is 4 here, and 8 on the canvas."],
  [{ args: { width: 8 } }, [], "`$spare` is not set here, and 1 on the canvas."],
  [{ layers: [x, body, { ...head, frozen: true }] }, ["head"], "It freezes `head`."],
  [{ blocks: { ...blocks, Inner: { layers: [x, { ...fc, frozen: true }] } } }, ["body"], "in 1 layer."],
  [{ blocks: { ...blocks, Inner: { layers: [x, fc], outputs: ["x"] } } }, ["body"], "in 1 layer."],
  [{ blocks: { ...blocks, Inner: { layers: [x, body] } } }, ["body"], "in 1 layer."],
  [{ outputs: ["body"] }, [], "Its output is `body`, and the canvas’s is `head`."],
  [{ layers: [x, body] }, [], "It lacks 1 layer"],
  [{ blocks: { ...blocks, Unused: { layers: [x] } } }, [], "written differently"],
])("a version with %j", (change, layers, words) => {
  const version = { ...canvas, ...change };
  expect([...changedLayers(version, canvas)]).toEqual(layers);
  expect(describeDifferences(version, canvas)).toContain(words);
});

test("a layer that only the canvas freezes is named", () => {
  const frozen = { ...canvas, layers: [x, { ...body, frozen: true }, head] };
  expect(describeDifferences(canvas, frozen)).toContain("It does not freeze `body`.");
});
