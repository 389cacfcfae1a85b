/**
 * Changes a document's structure, and keeps its two defaults true: a layer with no `inputs` reads the one
 * before it, and the last layer is the output.
 */

import { type Graph, impliedInputs, type Layer, outputsOf, parseReference, portsOf, withKey } from "./graph";

export type WiredLayer = Layer & { inputs: string[] };

export function wiredLayers({ layers }: Graph): WiredLayer[] {
  return layers.map((layer, index) => ({
    ...layer,
    inputs: layer.inputs ?? impliedInputs(layer, layers[index - 1]),
  }));
}

/** Runs `change` on layers whose inputs are all spelt out, then leaves out again those that go without saying. */
export function rewire(graph: Graph, change: (layers: WiredLayer[]) => WiredLayer[]): Graph {
  const spelt = new Set(graph.layers.filter((layer) => layer.inputs).map((layer) => layer.name));
  const layers = inFlowOrder(change(wiredLayers(graph))).map((layer, index, sorted) => {
    const { inputs, ...rest } = layer;
    const implied = inputs.join() === impliedInputs(layer, sorted[index - 1]).join();
    return implied && !spelt.has(layer.name) ? rest : layer;
  });
  return { ...graph, layers };
}

/** Sorts sources before their readers, and otherwise keeps the order. Cycles are left for the report to name. */
function inFlowOrder(layers: WiredLayer[]): WiredLayer[] {
  const waiting = new Map(layers.map((layer) => [layer.name, layer]));
  const sorted: WiredLayer[] = [];
  const ports = portsOf({ layers });
  function place(name: string): void {
    const layer = waiting.get(name);
    if (!layer) return;
    waiting.delete(name);
    // A block's Inputs are told apart by their order.
    if (layer.type === "Input") place(ports[ports.indexOf(layer) - 1]?.name ?? name);
    for (const input of layer.inputs) place(parseReference(input).source);
    sorted.push(layer);
  }
  for (const layer of layers) place(layer.name);
  return sorted;
}

/** Lists the outputs, unless the model listed none before and they still go without saying. */
export function withOutputs(graph: Graph, outputs: string[]): Graph {
  const isImplied = !graph.outputs && outputsOf(graph).join() === outputs.join();
  return withKey(graph, "outputs", isImplied || outputs.length === 0 ? undefined : [...new Set(outputs)]);
}

/** Replaces each reference to a layer, in `inputs` and `outputs`, by none, one or several others. */
export function redirect(
  graph: Graph,
  replace: (reference: string) => string[],
  change: (layers: WiredLayer[]) => WiredLayer[],
): Graph {
  const { outputs, ...rest } = rewire(graph, (layers) =>
    change(layers.map((layer) => ({ ...layer, inputs: layer.inputs.flatMap(replace) }))),
  );
  const kept = [...new Set(outputs?.flatMap(replace))];
  return kept.length > 0 ? { ...rest, outputs: kept } : rest;
}
