/** Follows the dotted paths of layers through an edit, for the settings of a job that name them. */

import { findBlock, findLayer, type Graph, type Layer } from "./graph";
import { joinPath, scopeAt, typeOf } from "./scope";

/** Returns each layer by its path. A repeated block is not entered, and neither is one that holds itself. */
function layersByPath(graph: Graph, body = graph, path = "", outer: Graph[] = []): [string, Layer][] {
  return body.layers.flatMap((layer): [string, Layer][] => {
    const own = joinPath(path, layer.name);
    const block = layer.repeat == null ? findBlock(graph, typeOf(graph, layer)) : undefined;
    const inner = block && !outer.includes(block) ? layersByPath(graph, block, own, [...outer, block]) : [];
    return [[own, layer], ...inner];
  });
}

/** Returns whether a path, or the `*` that stands for all, still leads to a layer. */
export function hasPath(graph: Graph, path: string): boolean {
  const scope = scopeAt(graph, path);
  const name = path.slice(scope.path.length).split(".").find(Boolean);
  return path === "*" || name === undefined || !!findLayer(scope.body, name);
}

/**
 * Returns where a path leads after an edit that renamed or regrouped its layer, or the undoing of one. The
 * layers of a type that left their paths are paired, in order, with those that came to new ones.
 */
export function movedPath(before: Graph, after: Graph, path: string): string {
  if (hasPath(after, path) || !hasPath(before, path)) return path;
  const [old, now] = [new Map(layersByPath(before)), new Map(layersByPath(after))];
  const owner = [...old.keys()].findLast((each) => `${path}.`.startsWith(`${each}.`)) ?? path;
  const onlyIn = (one: typeof old, other: typeof old) =>
    [...one].flatMap(([each, { type }]) => (type === old.get(owner)?.type && !other.has(each) ? each : []));
  const [left, came] = [onlyIn(old, now), onlyIn(now, old)];
  const moved = left.length === came.length ? came[left.indexOf(owner)] : undefined;
  return moved === undefined ? path : moved + path.slice(owner.length);
}
