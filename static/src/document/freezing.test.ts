import { expect, test } from "vitest";
import { applyEdit } from "./edits";
import { frozenAmong, frozenStatesIn } from "./freezing";
import type { Graph } from "./graph";
import { scopeAt } from "./scope";

const input = { name: "x", type: "Input" };
const GRAPH: Graph = {
  layers: [
    input,
    { name: "early", type: "Unit", repeat: 2 },
    { name: "late", type: "Unit" },
    { name: "head", type: "Linear" },
    { name: "twin", type: "Linear", share: "head" },
  ],
  blocks: { Unit: { layers: [input, { name: "a", type: "Linear" }, { name: "b", type: "Linear" }] } },
};

const freeze = (graph: Graph, name: string, block?: string) =>
  applyEdit(graph, { kind: "freeze", name, frozen: true }, block);
const frozenState = (graph: Graph, path = "") =>
  Object.fromEntries(frozenStatesIn(graph, scopeAt(graph, path)));

test("a frozen block holds its layers, and a frozen layer shows on every use of its block", () => {
  const graph = freeze(freeze(GRAPH, "early"), "a", "Unit");
  expect(frozenState(graph)).toEqual({ early: "frozen", late: "partly frozen" });
  expect(frozenState(graph, "early.1")).toEqual({ a: "frozen", b: "frozen" });
  expect(frozenState(graph, "late")).toEqual({ a: "frozen" });
  const layers = ["early.1.b", "late.a", "late.b", "head"].map((path) => ({ path }));
  expect(frozenAmong(graph, layers)).toEqual(layers.slice(0, 2));
});

test("layers that share weights freeze together, and unfreezing leaves no trace", () => {
  const graph = freeze(GRAPH, "twin");
  expect(frozenState(graph)).toEqual({ head: "frozen", twin: "frozen" });
  expect(applyEdit(graph, { kind: "freeze", name: "head", frozen: false })).toEqual(GRAPH);
});

test("the layers of a frozen block stay frozen when it is taken apart", () => {
  const graph = applyEdit(freeze(GRAPH, "late"), { kind: "ungroup", name: "late" });
  expect(frozenState(graph)).toEqual({ a: "frozen", b: "frozen" });
});
