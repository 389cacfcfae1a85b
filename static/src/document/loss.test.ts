import { expect, test } from "vitest";
import { applyEdit } from "./edits";
import { type Graph, outputsOf } from "./graph";
import { lossLayers } from "./loss";

const MODEL: Graph = {
  layers: [
    { name: "x", type: "Input" },
    { name: "head", type: "Linear" },
  ],
};

test("drawing a loss leaves the model's output as it was", () => {
  const drawn = [
    { name: "y", type: "TargetInput" },
    { name: "error", type: "Subtract", inputs: ["y", "head"] },
    { name: "term", type: "LossTerm", inputs: ["error"] },
  ].reduce((graph, layer) => applyEdit(graph, { kind: "add", layer }), MODEL);
  expect(outputsOf(drawn)).toEqual(["head"]);
  expect([...lossLayers(drawn)].sort()).toEqual(["error", "term", "y"]);
});

test("a model with no loss still gives its last layer", () => {
  const longer = applyEdit(MODEL, { kind: "add", layer: { name: "last", type: "ReLU", inputs: ["head"] } });
  expect(outputsOf(longer)).toEqual(["last"]);
  expect(lossLayers(longer).size).toBe(0);
});
