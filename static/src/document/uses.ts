/** Finds where the model uses a block, and what the block's args hold there. */

import { mapValues, substitute } from "./expressions";
import { findBlock, type Graph, type Layer, own } from "./graph";

export interface Use {
  /** Holds the layer as it is written. */
  layer: Layer;
  /** Names the block, also where another block's arg names it. */
  type: string;
  /** Holds the block's args in terms of the model's args alone. */
  args: Record<string, unknown>;
}

export function withModelArgs(graph: Graph, value: unknown): unknown {
  return substitute(value, (arg) => own(graph.args, arg));
}

function resolved(graph: Graph, layer: Layer, outer: Use["args"]): Use {
  const filled = (value: unknown) => substitute(value, (arg) => own(outer, arg));
  const type = String(withModelArgs(graph, filled(layer.type)));
  return { layer, type, args: { ...findBlock(graph, type)?.args, ...mapValues(layer.config ?? {}, filled) } };
}

/** Returns the args of the innermost of these uses, each of which is in the block of the one before. */
export function argsAlong(graph: Graph, path: Layer[]): Use["args"] {
  return path.reduce<Use["args"]>((outer, layer) => resolved(graph, layer, outer).args, {});
}

/** Returns the uses that these layers lead to, at every depth. */
export function usesIn(graph: Graph, layers = graph.layers): Use[] {
  const [uses, seen] = [[] as Use[], new Set<string>()];
  function visit(layers: Layer[], outer: Record<string, unknown>, around: string[]): void {
    for (const layer of layers) {
      const { type, args } = resolved(graph, layer, outer);
      const body = findBlock(graph, type);
      if (!body || around.includes(type)) continue;
      uses.push({ layer, type, args });
      const key = JSON.stringify([type, args]);
      if (seen.has(key)) continue;
      seen.add(key);
      visit(body.layers, args, [...around, type]);
    }
  }
  visit(layers, {}, []);
  return uses;
}
