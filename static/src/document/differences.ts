import { substituteIn } from "./expressions";
import { findBlock, type Graph, type Layer, own, withoutPositions } from "./graph";
import { wiredLayers } from "./wiring";

/** A layer as it takes effect: with the model's args filled in, its links spelt out and its block's layers. */
function meanings(graph: Graph): Map<string, string> {
  const bare = withoutPositions(graph);
  function meaning(written: Layer): string {
    const layer = substituteIn(written, (arg) => own(graph.args, arg));
    const { type, config, inputs, repeat, share, param_names } = layer;
    return JSON.stringify([
      type,
      Object.entries(config ?? {}).sort(),
      inputs,
      repeat,
      share,
      param_names,
      findBlock(bare, type),
    ]);
  }
  return new Map(wiredLayers(bare).map((layer) => [layer.name, meaning(layer)]));
}

/** The layers of `graph` that `other` lacks, or has otherwise. */
export function changedLayers(graph: Graph, other: Graph): Set<string> {
  const theirs = meanings(other);
  return new Set(
    [...meanings(graph)].filter(([name, text]) => theirs.get(name) !== text).map(([name]) => name),
  );
}
