/** Finds which layers training leaves alone. A frozen block holds all that is in it. */

import { blocksOf, findBlock, findLayer, type Graph, type Layer } from "./graph";
import { loraOf } from "./lora";
import { type Scope, type Step, scopeAt, typeOf } from "./scope";

export type FrozenState = "frozen" | "partly frozen";

export function isFrozen(layer: Layer | undefined): boolean {
  return layer?.frozen === true;
}

/** Returns the outermost frozen block that the scope is in. */
export function frozenAround({ steps }: Pick<Scope, "steps">): Step | undefined {
  return steps.find(({ layer }) => isFrozen(layer));
}

/** Returns whether a layer holds a frozen one. `seen` ends the search in a block that contains itself. */
function holdsFrozen(graph: Graph, layer: Layer, seen = new Set<string>()): boolean {
  const type = typeOf(graph, layer);
  if (seen.has(type)) return false;
  seen.add(type);
  return (
    findBlock(graph, type)?.layers.some((one) => isFrozen(one) || holdsFrozen(graph, one, seen)) ?? false
  );
}

/** Returns by name, the scope's layers of which all or some is frozen. */
export function frozenStatesIn(graph: Graph, scope: Pick<Scope, "steps" | "body">): Map<string, FrozenState> {
  const isHeld = frozenAround(scope) !== undefined;
  return new Map(
    scope.body.layers.flatMap((layer): [string, FrozenState][] => {
      if (isFrozen(layer) || (isHeld && layer.type !== "Input")) return [[layer.name, "frozen"]];
      return holdsFrozen(graph, layer) ? [[layer.name, "partly frozen"]] : [];
    }),
  );
}

/** Returns those of a report's layers that are frozen, by their own mark or a block's, or for LoRA. */
export function frozenAmong<T extends { path: string }>(graph: Graph, layers: T[]): T[] {
  const holdsStill = (layer: Layer | undefined) => isFrozen(layer) || !!loraOf(layer);
  const bodies = [graph, ...blocksOf(graph).map(([, body]) => body)];
  if (!bodies.some((body) => body.layers.some(holdsStill))) return [];
  return layers.filter(({ path }) => {
    const scope = scopeAt(graph, path);
    const name = path.slice(scope.path.length).split(".").find(Boolean);
    return scope.steps.some(({ layer }) => holdsStill(layer)) || holdsStill(findLayer(scope.body, name));
  });
}
