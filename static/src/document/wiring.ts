/** Changes to a document's structure, which must keep its two defaults true: a layer with no `inputs` reads
 * the one before it, and the last layer is the output. */

import { type Graph, impliedInputs, inputsOf, type Layer, parseReference } from "./graph";

export type WiredLayer = Layer & { inputs: string[] };

/** Runs `change` on layers whose inputs are all spelt out, then leaves out again those that go without saying. */
export function rewire(graph: Graph, change: (layers: WiredLayer[]) => WiredLayer[]): Graph {
  const spelt = new Set(graph.layers.filter((layer) => layer.inputs).map((layer) => layer.name));
  const wired = graph.layers.map((layer) => ({ ...layer, inputs: inputsOf(graph, layer) }));
  const layers = inFlowOrder(change(wired)).map((layer, index, sorted) => {
    const { inputs, ...rest } = layer;
    const implied = inputs.join() === impliedInputs(layer, sorted[index - 1]).join();
    return implied && !spelt.has(layer.name) ? rest : layer;
  });
  return { ...graph, layers };
}

/** Sources before their readers, and otherwise in the order given. Cycles are left for the report to name. */
function inFlowOrder(layers: WiredLayer[]): WiredLayer[] {
  const waiting = new Map(layers.map((layer) => [layer.name, layer]));
  const sorted: WiredLayer[] = [];
  function place(name: string): void {
    const layer = waiting.get(name);
    if (!layer) return;
    waiting.delete(name);
    for (const input of layer.inputs) place(parseReference(input).source);
    sorted.push(layer);
  }
  for (const layer of layers) place(layer.name);
  return sorted;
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
