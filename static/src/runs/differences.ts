/** Finds what differs between runs, as data. */

import { type Graph, inputsOf, isGraph, isRecord, isStandIn, outputsOf } from "../document/graph";

export interface Difference {
  path: string;
  /** Holds a value for each side, or undefined where that side has none. */
  values: (string | undefined)[];
}

/** Returns every leaf of a value as text, by its dotted path. Null and empty values count as not set. */
export function flatten(value: unknown, path = ""): [path: string, text: string][] {
  if (isRecord(value)) {
    return Object.entries(value).flatMap(([key, inner]) => flatten(inner, path ? `${path}.${key}` : key));
  }
  if (value == null || (Array.isArray(value) && value.length === 0)) return [];
  return [[path, Array.isArray(value) ? value.map(itemText).join(", ") : String(value)]];
}

function itemText(item: unknown): string {
  return typeof item === "object" ? JSON.stringify(item) : String(item);
}

export function differences(sides: unknown[]): Difference[] {
  const maps = sides.map((side) => new Map(flatten(side)));
  const paths = [...new Set(maps.flatMap((map) => [...map.keys()]))];
  const roots = paths.map((path) => path.split(".")[0]);
  // What only a later side has joins the others of its group.
  const place = (path: string) => roots.indexOf(path.split(".")[0]);
  return paths
    .sort((a, b) => place(a) - place(b))
    .map((path) => ({ path, values: maps.map((map) => map.get(path)) }))
    .filter(({ values }) => new Set(values).size > 1);
}

/** Returns each layer's own facts by its name. Neither its place on the canvas nor how its inputs are spelt is one. */
function layersOf(graph: Graph): Record<string, unknown> {
  return Object.fromEntries(
    graph.layers.map((layer) => {
      const { name, position: _, config, ...rest } = layer;
      return [name, { ...rest, ...config, inputs: inputsOf(graph, layer) }];
    }),
  );
}

function factsOf(graph: Graph): Record<string, unknown> {
  const blocks = Object.entries(graph.blocks ?? {}).map(([name, body]) => [
    `block ${name}`,
    isGraph(body) ? factsOf(body) : body,
  ]);
  const args = Object.entries(graph.args ?? {})
    .filter(([name]) => !isStandIn(graph, name))
    .map(([name, value]) => [`$${name}`, value]);
  return { ...layersOf(graph), ...Object.fromEntries([...args, ...blocks]), "(outputs)": outputsOf(graph) };
}

export function graphDifferences(graphs: Graph[]): Difference[] {
  return differences(graphs.map(factsOf));
}
