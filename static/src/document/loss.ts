/** Tells the layers that only the loss needs from those that predict. */

import { downstreamOf, type Graph, outputLayers, outputsOf, upstreamOf } from "./graph";

const LOSS_TYPES = ["TargetInput", "ContrastiveLoss", "LossTerm"];

/** Returns whether no prediction may depend on a layer of this type. */
export function isLossType(type: string): boolean {
  return LOSS_TYPES.includes(type);
}

function namesOfType(graph: Graph, ...types: string[]): string[] {
  return graph.layers.filter(({ type }) => types.includes(type)).map(({ name }) => name);
}

export function termsOf(graph: Graph): string[] {
  return namesOfType(graph, "LossTerm");
}

/** Returns the layers that prediction does not compute. */
export function lossLayers(graph: Graph): Set<string> {
  const kept = upstreamOf(graph, ...outputLayers(graph), ...namesOfType(graph, "Input", "EmbeddingOutput"));
  const branch = [...upstreamOf(graph, ...termsOf(graph)), ...namesOfType(graph, ...LOSS_TYPES)];
  return downstreamOf(graph, ...branch.filter((name) => !kept.has(name)));
}

/** Lists the outputs once a loss is drawn, or its last layer would become the model's output. */
export function withOutputsKept(before: Graph, after: Graph): Graph {
  const isDrawn = after.layers.some(({ type }) => isLossType(type));
  return isDrawn && !after.outputs && before.layers.length > 0
    ? { ...after, outputs: outputsOf(before) }
    : after;
}
