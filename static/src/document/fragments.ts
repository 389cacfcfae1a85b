/** Copied layers, with the blocks and args that they need in order to work in another model. */

import { renameBlock } from "./blocks";
import { argsRead } from "./expressions";
import {
  blocksOf,
  findBlock,
  formatReference,
  freeName,
  type Graph,
  isSource,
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
import { bodyOf, typeOf, within } from "./scope";
import { redirect, rewire, type WiredLayer, wiredLayers, withOutputs } from "./wiring";

export interface Paste {
  fragment: Graph;
  /** The layer to insert them after, if they have one way in and one way out. */
  after?: string;
  /** Where they go otherwise. */
  at: Point;
  /** Whether they are a parallel branch, which reads what the originals read and shares the weights of those named. */
  twins?: string[];
}

/** The fragment's layers still name whatever they read outside it. */
export function copy(graph: Graph, block: string | undefined, names: string[]): Graph {
  const body = bodyOf(graph, block);
  const layers = wiredLayers(body).filter(({ name }) => names.includes(name));
  const blocks = new Map<string, Graph>();
  const reached = new Set<Layer>(layers);
  for (const layer of reached) {
    const inner = findBlock(graph, typeOf(graph, layer));
    if (inner) blocks.set(typeOf(graph, layer), inner);
    for (const member of inner?.layers ?? []) reached.add(member);
  }
  const defaults = [...blocks].map(([type, { args }]) => ({ name: type, type, config: args }));
  const outer = [...blocks.values()].flatMap(({ layers, args }) =>
    argsRead(layers).filter((arg) => own(args, arg) === undefined),
  );
  const needed = [
    ...argsRead([...layers, ...defaults]),
    ...outer,
    ...layers.map(({ name }) => `${name}_shape`),
  ];
  const args = Object.entries({ ...graph.args, ...body.args }).filter(([arg]) => needed.includes(arg));
  return { layers, args: Object.fromEntries(args), blocks: Object.fromEntries(blocks) };
}

/** A block whose name the model uses for another gets a new one, and so then may a block that uses it. */
function withoutClashes(graph: Graph, fragment: Graph): Graph {
  const text = (body: Graph | undefined) => body && JSON.stringify(withoutPositions(body));
  const [type] =
    blocksOf(fragment).find(
      ([type, body]) => own(graph.blocks, type) !== undefined && text(findBlock(graph, type)) !== text(body),
    ) ?? [];
  if (type === undefined) return fragment;
  const taken = new Set(Object.keys({ ...graph.blocks, ...fragment.blocks }));
  return withoutClashes(graph, renameBlock(fragment, type, freeName(type, taken)));
}

/** Adds the blocks and args that are missing. Those that are there keep their values. */
function withNeeds(
  graph: Graph,
  block: string | undefined,
  fragment: Graph,
  names: Map<string, string>,
): Graph {
  let whole = graph;
  for (const [type, body] of blocksOf(fragment))
    if (!findBlock(graph, type)) whole = withEntry(whole, "blocks", type, body);
  for (const [old, value] of Object.entries(fragment.args ?? {})) {
    const port = old.endsWith("_shape") ? names.get(old.replace(/_shape$/, "")) : undefined;
    const arg = port ? `${port}_shape` : old;
    if ([graph, bodyOf(graph, block)].every(({ args }) => own(args, arg) === undefined))
      whole = withEntry(whole, "args", arg, value);
  }
  return whole;
}

/** Whether they read one thing, or wait for one, and end in one layer. */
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
  // A parameter's own name must be the only one, so a copy does not take it.
  return layers.map(({ param_names: _, ...layer }) => {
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
  const fragment = withoutClashes(graph, given.fragment);
  const copied = wiredLayers(fragment);
  const [taken, names] = [namesOf(bodyOf(graph, block)), new Map<string, string>()];
  for (const { name } of copied) {
    names.set(name, freeName(name, taken));
    taken.add(names.get(name) as string);
  }
  return within(withNeeds(graph, block, fragment, names), block, (body) => {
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
