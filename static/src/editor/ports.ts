/** The names of a layer's inputs and outputs, where it has several that differ. */

import { formatReference, type Graph, isGraph, type Layer, outputsOf } from "../document/graph";

const RECURRENT = ["sequence", "final state"];
const OPERANDS = ["first", "second"];

const INPUTS = new Map([
  ["MultiheadAttention", ["query", "key", "value"]],
  ["Subtract", OPERANDS],
  ["MatMul", OPERANDS],
]);

const OUTPUTS = new Map([
  ["RNN", RECURRENT],
  ["LSTM", RECURRENT],
  ["GRU", RECURRENT],
]);

function blockOf(graph: Graph, { type }: Layer): Graph | undefined {
  const body = graph.blocks?.[type];
  return isGraph(body) ? body : undefined;
}

/** Empty for a layer with one input, or with any number that are alike. */
export function inputNames(graph: Graph, layer: Layer): string[] {
  const ports = blockOf(graph, layer)?.layers.filter(({ type }) => type === "Input");
  const names = ports?.map(({ name }) => name) ?? INPUTS.get(layer.type) ?? [];
  return names.length > 1 ? names : [];
}

/** Read from the document, so that a layer can be wired before it has shapes. `known` is a count from elsewhere. */
export function outputNames(graph: Graph, layer: Layer, known: number): string[] {
  const block = blockOf(graph, layer);
  const names = block ? outputsOf(block) : (OUTPUTS.get(layer.type) ?? []);
  const sizes = layer.type === "Split" && layer.config?.sizes;
  const length = Math.max(1, known, names.length, Array.isArray(sizes) ? sizes.length : 0);
  return Array.from({ length }, (_, output) => names[output] ?? String(output));
}

/** Each output of a layer as a choice in a list. */
export function outputChoices(graph: Graph, layer: Layer, known: number) {
  return outputNames(graph, layer, known).map((name, output, names) => {
    const value = formatReference(layer.name, output);
    return { value, label: names.length > 1 && name !== String(output) ? `${value} (${name})` : value };
  });
}
