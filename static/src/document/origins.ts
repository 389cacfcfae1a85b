/**
 * Makes weights follow their layers. A layer's `origin` is what stood for its name in its tensors' names
 * before it was renamed or regrouped, and a job finds the tensors of its starting checkpoint by that.
 */

import { everywhere } from "./args";
import { blocksOf, findBlock, findLayer, freeName, type Graph, isRecord, type Layer, withKey } from "./graph";
import { bodyOf, typeOf, within } from "./scope";

export function originOf({ name, origin }: Layer): string {
  return typeof origin === "string" ? origin : name;
}

export function withOrigin<T extends Layer>(layer: T, origin: string): T {
  return withKey(layer, "origin", origin === layer.name ? undefined : origin);
}

/**
 * Returns the first parts of the paths that layers have left. A group that was made later, whose origin is
 * empty, adds none.
 */
function vacated(graph: Graph, body: Graph): Set<string> {
  const bodies = [graph, ...blocksOf(graph).map(([, each]) => each)];
  const level = new Set([body]);
  const opens = (outer: Graph, inner: Graph) =>
    outer.layers.some((layer) => layer.origin === "" && findBlock(graph, typeOf(graph, layer)) === inner);
  for (const one of level)
    for (const other of bodies) if (opens(one, other) || opens(other, one)) level.add(other);
  const layers = [...level].flatMap((one) =>
    one.layers.filter((layer) => one !== body || layer.origin !== undefined),
  );
  return new Set(layers.map((layer) => originOf(layer).split(".")[0] as string));
}

/** Gives a new layer an origin of its own if it has the name that another layer left, whose weights it must not get. */
export function withNewcomersApart(before: Graph, after: Graph, block: string | undefined): Graph {
  const taken = vacated(after, (block !== undefined && findBlock(after, block)) || after);
  const clashes = (layer: Layer) =>
    layer.type !== "Input" && taken.has(originOf(layer)) && !findLayer(bodyOf(before, block), layer.name);
  if (!bodyOf(after, block).layers.some(clashes)) return after;
  return within(after, block, (body) => ({
    ...body,
    layers: body.layers.map((layer) =>
      clashes(layer) ? withOrigin(layer, freeName(`${layer.name}~1`, taken)) : layer,
    ),
  }));
}

/** Updates the `param_names` that reach into a block whose layers move. `move` gives a path's new parts in it. */
export function withNamesFollowing(
  before: Graph,
  after: Graph,
  block: string | undefined,
  move: (parts: string[]) => string[],
): Graph {
  function follow(layer: Layer | undefined, parts: string[]): string[] {
    const type = layer && typeOf(before, layer);
    const inner = type === undefined ? undefined : findBlock(before, type);
    const copy = parts.slice(0, layer?.repeat == null ? 0 : 1);
    const [name, ...rest] = parts.slice(copy.length);
    if (!inner || name === undefined) return parts;
    return [
      ...copy,
      ...(type === block ? move([name, ...rest]) : [name, ...follow(findLayer(inner, name), rest)]),
    ];
  }
  if (block === undefined) return after;
  return everywhere(after, (layer) => {
    if (!isRecord(layer.param_names)) return layer;
    const names = Object.entries(layer.param_names);
    const followed = names.map(([key, name]) => [follow(layer, key.split(".")).join("."), name]);
    return { ...layer, param_names: Object.fromEntries(followed) };
  });
}
