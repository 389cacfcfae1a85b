/** Finds the part of a document that is on the canvas: the model's own layers, or a block's at one place in it. */

import { blocksOf, findBlock, findLayer, type Graph, type Layer, own, withEntry } from "./graph";
import { withPositions } from "./layout";

/** Describes one block on the way in. */
export interface Step {
  layer: Layer;
  block: string;
  /** Holds the layer's dotted path. */
  path: string;
  /** Says which copy is open, if the layer is repeated. */
  copy: number | undefined;
}

export interface Scope {
  steps: Step[];
  /** Holds what the report's paths start with in here: `body.1`, or nothing in the model itself. */
  path: string;
  block: string | undefined;
  body: Graph;
}

export function joinPath(path: string, name: string | number | undefined): string {
  return [path, name ?? ""].filter((part) => part !== "").join(".");
}

/** Returns a layer's type, which one of the model's args may give, unless the layer's block hides that arg. */
export function typeOf(graph: Graph, layer: Layer): string {
  const { name, type } = layer;
  const given = type.startsWith("$") ? own(graph.args, type.slice(1)) : undefined;
  if (typeof given !== "string") return type;
  const hides = (body: Graph) =>
    own(body.args, type.slice(1)) !== undefined && findLayer(body, name)?.type === type;
  return !graph.layers.includes(layer) && blocksOf(graph).some(([, body]) => hides(body)) ? type : given;
}

const placedBodies = new WeakMap<Graph, Graph>();

/**
 * Returns the model's or a block's layers. They get positions here, so a block that is only looked at stays
 * as written.
 */
export function bodyOf(graph: Graph, block: string | undefined): Graph {
  const body = block === undefined ? undefined : findBlock(graph, block);
  if (!body) return graph;
  const placed = placedBodies.get(body) ?? withPositions(body);
  placedBodies.set(body, placed);
  return placed;
}

export function within(graph: Graph, block: string | undefined, change: (body: Graph) => Graph): Graph {
  const body = change(bodyOf(graph, block));
  return block === undefined ? body : withEntry(graph, "blocks", block, body);
}

/** Follows a dotted path for as long as it leads into blocks. */
export function scopeAt(graph: Graph, path: string): Scope {
  let scope: Scope = { steps: [], path: "", block: undefined, body: graph };
  const names = path.split(".");
  for (let layer = findLayer(graph, names.shift()); layer; layer = findLayer(scope.body, names.shift())) {
    const block = typeOf(graph, layer);
    if (!findBlock(graph, block)) break;
    const copy = layer.repeat == null ? undefined : /^\d+$/.test(names[0] ?? "") ? Number(names.shift()) : 0;
    const step = { layer, block, path: joinPath(scope.path, layer.name), copy };
    scope = {
      steps: [...scope.steps, step],
      path: joinPath(step.path, copy),
      block,
      body: bodyOf(graph, block),
    };
  }
  return scope;
}

/** Returns the path of the scope around a step. */
export function parentOf({ path }: Step): string {
  return path.split(".").slice(0, -1).join(".");
}

/** Returns where the layer with this dotted path is drawn. */
export function locate(graph: Graph, path: string): { scope: string; name: string } | undefined {
  const scope = scopeAt(graph, path);
  const inner = findLayer(scope.body, path.slice(scope.path.length).split(".").find(Boolean));
  if (inner) return { scope: scope.path, name: inner.name };
  const step = scope.steps.at(-1);
  return step && { scope: parentOf(step), name: step.layer.name };
}
