/** Copies and pastes layers, with the blocks and args that they need in order to work in another model. */

import { renameArg } from "./args";
import { renameBlock, usesOf } from "./blocks";
import { argsIn, argsRead, type Lookup, substitute, substituteIn } from "./expressions";
import {
  blocksOf,
  findBlock,
  formatReference,
  freeName,
  type Graph,
  isSource,
  isStandIn,
  type Layer,
  namesOf,
  outputsOf,
  own,
  type Point,
  parseReference,
  withEntry,
  withKey,
  withoutPositions,
} from "./graph";
import { below, boundsOf, movedClear, movedDown, movedTo, NODE, ROW } from "./layout";
import { bodyOf, within } from "./scope";
import { argsAlong, usesIn } from "./uses";
import { redirect, rewire, type WiredLayer, wiredLayers, withOutputs } from "./wiring";

export interface Fragment extends Graph {
  /** Holds the block that the layers were copied from, and the values of its args that they read. */
  home?: { block: string; args: Record<string, unknown> };
}

export interface Paste {
  fragment: Fragment;
  /** Names the layer to insert them after, if they have one way in and one way out. */
  after?: string;
  /** Says where the layers go if they are not inserted after another. */
  at: Point;
  /** Makes the layers a parallel branch, which reads what the originals read and shares the weights of those named. */
  twins?: string[];
}

/**
 * Returns a fragment, whose layers still name what they read outside it. `path` has the uses on the way into
 * the block.
 */
export function copy(graph: Graph, block: string | undefined, names: string[], path?: Layer[]): Fragment {
  const body = bodyOf(graph, block);
  const layers = wiredLayers(body).filter(({ name }) => names.includes(name));
  const inUse = block === undefined ? {} : path ? argsAlong(graph, path) : body.args;
  const locals = Object.entries(inUse ?? {}).filter(([arg]) => argsRead(layers).includes(arg));
  const home = block === undefined ? undefined : { block, args: Object.fromEntries(locals) };
  const standalone = layers.map((layer) => substituteIn(layer, (arg) => own(home?.args, arg)));
  const blocks = new Map(
    usesIn(graph, standalone).map(({ type }) => [type, findBlock(graph, type) as Graph]),
  );
  const outer = [...blocks.values()].flatMap(({ layers, args }) => [
    ...argsIn(args),
    ...argsRead(layers).filter((arg) => own(args, arg) === undefined),
  ]);
  const needed = [...argsRead(standalone), ...outer, ...layers.map(({ name }) => `${name}_shape`)];
  const args = Object.entries(graph.args ?? {}).filter(([arg]) => needed.includes(arg));
  return { layers, args: Object.fromEntries(args), blocks: Object.fromEntries(blocks), home };
}

/** Makes the fragment's args mean here what they meant where it was copied. Only the data's are this model's. */
function withOwnArgs(graph: Graph, block: string | undefined, { home, ...copied }: Fragment): Graph {
  const hiding = block === undefined ? {} : bodyOf(graph, block).args;
  // In the block that they came from, the layers go on reading its args. Elsewhere they get the values.
  const stays = (arg: string) =>
    home?.block === block && own(home?.args, arg) !== undefined && own(hiding, arg) !== undefined;
  const filled = (lookup: Lookup) => (layer: Layer) =>
    substituteIn(layer, (arg) => {
      const local = own(home?.args, arg);
      return stays(arg) ? undefined : local === undefined ? lookup(arg) : substitute(local, lookup);
    });
  const read = argsRead(
    copied.layers.map((layer) => substituteIn(layer, (arg) => (stays(arg) ? 0 : own(home?.args, arg)))),
  );
  const bodies = [graph, copied].flatMap((whole) => [whole, ...blocksOf(whole).map(([, body]) => body)]);
  const taken = new Set(bodies.flatMap(({ args }) => Object.keys(args ?? {})));
  const names = new Map<string, string>();
  let fragment: Graph = copied;
  for (const [arg, value] of Object.entries(copied.args ?? {})) {
    const here = own(graph.args, arg);
    const differs = here !== undefined && JSON.stringify(here) !== JSON.stringify(value);
    const isHidden = own(hiding, arg) !== undefined && read.includes(arg);
    if (isStandIn(copied, arg) || !(differs || isHidden)) continue;
    const to = freeName(arg, taken);
    taken.add(to);
    names.set(arg, `$${to}`);
    fragment = renameArg(fragment, undefined, arg, to);
  }
  return { ...fragment, layers: copied.layers.map(filled((arg) => names.get(arg))) };
}

/** Renames each block whose name the model uses for another, and then any block that uses it and so clashes. */
function withoutClashes(graph: Graph, fragment: Graph): Graph {
  const text = (body: Graph | undefined) => body && JSON.stringify(withoutPositions(body));
  const [type] =
    blocksOf(fragment).find(
      ([type, body]) =>
        (own(graph.blocks, type) !== undefined || usesOf(graph, type) > 0) &&
        text(findBlock(graph, type)) !== text(body),
    ) ?? [];
  if (type === undefined) return fragment;
  const taken = new Set(Object.keys({ ...graph.blocks, ...fragment.blocks }));
  return withoutClashes(graph, renameBlock(fragment, type, freeName(type, taken)));
}

/** Adds the blocks and args that are missing. */
function withNeeds(graph: Graph, fragment: Graph, names: Map<string, string>): Graph {
  let whole = graph;
  for (const [type, body] of blocksOf(fragment))
    if (!findBlock(graph, type)) whole = withEntry(whole, "blocks", type, body);
  for (const [old, value] of Object.entries(fragment.args ?? {})) {
    const port = old.endsWith("_shape") ? names.get(old.replace(/_shape$/, "")) : undefined;
    const arg = port ? `${port}_shape` : old;
    if (own(graph.args, arg) === undefined) whole = withEntry(whole, "args", arg, value);
  }
  return whole;
}

/** Returns whether the layers read one thing, or wait for one, and end in one layer. */
function isChain(layers: WiredLayer[]): boolean {
  const inside = namesOf({ layers });
  const read = layers.flatMap(({ inputs }) => inputs);
  const fed = new Set(read.filter((input) => !inside.has(parseReference(input).source)));
  const loose = layers.filter((layer) => layer.inputs.length === 0 && !isSource(layer));
  const ends = layers.filter(({ name }) => !read.some((input) => parseReference(input).source === name));
  return fed.size + loose.length === 1 && ends.length === 1;
}

function renamed(
  layers: WiredLayer[],
  names: Map<string, string>,
  outside: (reference: string) => string[],
): WiredLayer[] {
  function follow(reference: string): string[] {
    const { source, output } = parseReference(reference);
    return names.has(source) ? [formatReference(names.get(source) as string, output)] : outside(reference);
  }
  // A parameter's own name must be the only one, and so must an origin, so a copy takes neither.
  return layers.map(({ param_names: _, origin: __, ...layer }) => {
    const fresh = { ...layer, name: names.get(layer.name) as string, inputs: layer.inputs.flatMap(follow) };
    return withKey(fresh, "share", names.get(String(layer.share)));
  });
}

function insertChain(body: Graph, layers: WiredLayer[], after: string): Graph {
  const start = below(body, after);
  const fed = layers.map((layer) =>
    layer.inputs.length === 0 && !isSource(layer) ? { ...layer, inputs: [after] } : layer,
  );
  return redirect(
    movedDown(body, (y) => y > start[1] - ROW, boundsOf(layers).height - NODE.height + ROW),
    (reference) => [reference === after ? (layers.at(-1)?.name ?? after) : reference],
    (all) => all.flatMap((layer) => (layer.name === after ? [layer, ...movedTo(fed, start)] : [layer])),
  );
}

export function paste(graph: Graph, block: string | undefined, { after, at, twins, ...given }: Paste): Graph {
  const fragment = withoutClashes(graph, withOwnArgs(graph, block, given.fragment));
  const copied = wiredLayers(fragment);
  const [taken, names] = [namesOf(bodyOf(graph, block)), new Map<string, string>()];
  for (const { name } of copied) {
    names.set(name, freeName(name, taken));
    taken.add(names.get(name) as string);
  }
  return within(withNeeds(graph, fragment, names), block, (body) => {
    if (after !== undefined && isChain(copied))
      return insertChain(
        body,
        renamed(copied, names, () => [after]),
        after,
      );
    const layers = renamed(copied, names, (reference) => (twins ? [reference] : [])).map((layer, index) => {
      const original = copied[index] as Layer;
      return twins?.includes(original.name) ? { ...layer, share: original.share ?? original.name } : layer;
    });
    const placed = movedClear(body, movedTo(layers, at));
    // They go before the last layer, which so remains the output.
    const joined = rewire(body, (all) => [...all.slice(0, -1), ...placed, ...all.slice(-1)]);
    return body.layers.length > 0 ? withOutputs(joined, outputsOf(body)) : joined;
  });
}
