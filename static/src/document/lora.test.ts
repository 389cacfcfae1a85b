import { expect, test } from "vitest";
import { applyEdit } from "./edits";
import { frozenAmong } from "./freezing";
import type { Graph } from "./graph";

const x = { name: "x", type: "Input" };
const inner = [x, { name: "fc", type: "Linear" }, { name: "norm", type: "LayerNorm" }];
const graph: Graph = {
  layers: [x, { name: "unit", type: "Unit", lora: { rank: 2 } }, { name: "head", type: "Linear" }],
  blocks: { Unit: { layers: inner } },
};

test("ungrouping leaves the same weights adapted and the same frozen", () => {
  const { layers } = applyEdit(graph, { kind: "ungroup", name: "unit" });
  expect(layers.map(({ lora, frozen }) => lora ?? frozen)).toEqual([undefined, { rank: 2 }, true, undefined]);
});

test("all in a block with LoRA counts as frozen", () => {
  const layers = ["unit.fc", "unit.norm", "head"].map((path) => ({ path }));
  expect(frozenAmong(graph, layers)).toEqual(layers.slice(0, 2));
});
