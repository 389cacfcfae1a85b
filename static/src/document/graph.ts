/** Describes the model document, as far as the editor reads it. Every other key is carried along untouched. */

export type Point = [x: number, y: number];

export interface Layer {
  name: string;
  type: string;
  config?: Record<string, unknown> | null;
  inputs?: string[] | null;
  position?: Point | null;
  [key: string]: unknown;
}

export interface Graph {
  layers: Layer[];
  args?: Record<string, unknown>;
  outputs?: string[] | null;
  blocks?: Record<string, unknown>;
  [key: string]: unknown;
}

/** Describes one input of one layer. `slot` is its place in the target's `inputs`. */
export interface Link {
  source: string;
  output: number;
  target: string;
  slot: number;
}

export const EMPTY_GRAPH: Graph = { format: 1, layers: [] };

const SOURCE_TYPES = ["Input", "Parameter", "Constant", "TargetInput"];

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function isListOf(value: unknown, type: "string" | "number"): value is unknown[] {
  return Array.isArray(value) && value.every((item) => typeof item === type);
}

function isLayer(value: unknown): value is Layer {
  return (
    isRecord(value) &&
    typeof value.name === "string" &&
    typeof value.type === "string" &&
    (value.config == null || isRecord(value.config)) &&
    (value.inputs == null || isListOf(value.inputs, "string")) &&
    (value.position == null || (isListOf(value.position, "number") && value.position.length === 2))
  );
}

/** Returns whether a value has enough structure to draw, as the API stores any draft. */
export function isGraph(value: unknown): value is Graph {
  return (
    isRecord(value) &&
    Array.isArray(value.layers) &&
    value.layers.every(isLayer) &&
    (value.args === undefined || isRecord(value.args)) &&
    (value.blocks === undefined || isRecord(value.blocks)) &&
    (value.outputs == null || isListOf(value.outputs, "string"))
  );
}

/** Returns only a record's own entry, since a block or an arg may be called `constructor`. */
export function own<T>(record: Record<string, T> | null | undefined, key: string): T | undefined {
  return record && Object.hasOwn(record, key) ? record[key] : undefined;
}

/** Returns a copy with `key` set, or without it where `value` is undefined. */
export function withKey<T extends Record<string, unknown>>(record: T, key: string, value: unknown): T {
  const copy: Record<string, unknown> = { ...record, [key]: value };
  if (value === undefined) delete copy[key];
  return copy as T;
}

/** Returns a copy with one entry of the record under `key` changed. A record that ends up empty is left out. */
export function withEntry<T extends Record<string, unknown>>(
  holder: T,
  key: string,
  entry: string,
  value: unknown,
): T {
  const old = holder[key];
  const record = withKey(isRecord(old) ? old : {}, entry, value);
  return withKey(holder, key, Object.keys(record).length > 0 ? record : undefined);
}

export function findLayer(graph: Graph, name: string | undefined): Layer | undefined {
  return graph.layers.find((layer) => layer.name === name);
}

export function parseReference(reference: string): { source: string; output: number } {
  const [source = "", output] = reference.split(":");
  return { source, output: Number(output) || 0 };
}

export function formatReference(source: string, output: number): string {
  return output === 0 ? source : `${source}:${output}`;
}

/** Returns what a layer with no `inputs` key reads. */
export function impliedInputs(layer: Layer, previous: Layer | undefined): string[] {
  return previous && !isSource(layer) ? [previous.name] : [];
}

export function inputsOf(graph: Graph, layer: Layer): string[] {
  return layer.inputs ?? impliedInputs(layer, graph.layers[graph.layers.indexOf(layer) - 1]);
}

const knownLinks = new WeakMap<Layer[], Link[]>();

/** Returns the links whose both ends exist. */
export function linksOf({ layers }: Graph): Link[] {
  const known = knownLinks.get(layers);
  if (known) return known;
  const names = namesOf({ layers });
  const links = layers
    .flatMap((layer, index) =>
      (layer.inputs ?? impliedInputs(layer, layers[index - 1])).map((input, slot) => ({
        ...parseReference(input),
        target: layer.name,
        slot,
      })),
    )
    .filter((link) => names.has(link.source));
  knownLinks.set(layers, links);
  return links;
}

export function linkId({ source, output, target, slot }: Link): string {
  return `${source}:${output}>${target}:${slot}`;
}

export function namesOf(graph: Graph): Set<string> {
  return new Set(graph.layers.map((layer) => layer.name));
}

export function isSource(layer: Layer): boolean {
  return SOURCE_TYPES.includes(layer.type);
}

/** Returns a block's inputs, in order. */
export function portsOf(graph: Graph): Layer[] {
  return graph.layers.filter((layer) => layer.type === "Input");
}

/** Returns what a model or a block gives, as references. */
export function outputsOf(graph: Graph): string[] {
  return graph.outputs ?? graph.layers.slice(-1).map((layer) => layer.name);
}

export function outputLayers(graph: Graph): string[] {
  return outputsOf(graph).map((reference) => parseReference(reference).source);
}

const knownNeighbours = new WeakMap<Link[], Record<"source" | "target", Map<string, string[]>>>();

/** Returns each layer's readers, under `source`, and the layers that it reads, under `target`. */
function neighboursOf(graph: Graph) {
  const links = linksOf(graph);
  const known = knownNeighbours.get(links);
  if (known) return known;
  const next = { source: new Map<string, string[]>(), target: new Map<string, string[]>() };
  for (const { source, target } of links) {
    next.source.set(source, [...(next.source.get(source) ?? []), target]);
    next.target.set(target, [...(next.target.get(target) ?? []), source]);
  }
  knownNeighbours.set(links, next);
  return next;
}

function reached(graph: Graph, names: string[], from: "source" | "target"): Set<string> {
  const [next, found] = [neighboursOf(graph)[from], new Set(names)];
  for (const name of found) for (const other of next.get(name) ?? []) found.add(other);
  return found;
}

/** Returns whether a link goes past other layers that lead to its target too, as a residual connection does. */
export function isShortcut(graph: Graph, { source, target }: Link): boolean {
  const others =
    neighboursOf(graph)
      .target.get(target)
      ?.filter((other) => other !== source) ?? [];
  return others.length > 0 && upstreamOf(graph, ...others).has(source);
}

/** Returns these layers and every one that their outputs reach. */
export function downstreamOf(graph: Graph, ...names: string[]): Set<string> {
  return reached(graph, names, "source");
}

export function upstreamOf(graph: Graph, ...names: string[]): Set<string> {
  return reached(graph, names, "target");
}

/** Returns the other layers that use the same weights. */
export function partnersOf(graph: Graph, layer: Layer): Layer[] {
  const owner = layer.share ?? layer.name;
  return graph.layers.filter((other) => other !== layer && (other.share ?? other.name) === owner);
}

/** A forecast fills an Input of this name by itself, with a row for each step ahead. */
export const FUTURE = "future";

/**
 * Returns whether an arg only stands in for what data would give: `outputs`, `vocabulary`, an Input's
 * `<name>_shape`, or the `horizon` of a model with a future Input.
 */
export function isStandIn(graph: Graph, arg: string): boolean {
  return (
    ["outputs", "vocabulary"].includes(arg) ||
    graph.layers.some(
      ({ name, type }) =>
        type === "Input" && (arg === `${name}_shape` || (arg === "horizon" && name === FUTURE)),
    )
  );
}

/** Returns `wanted` if it is free, else with the next number that is: `conv2` after `conv1` or `conv`. */
export function freeName(wanted: string, taken: { has(name: string): boolean }): string {
  const [, stem = "", digits] = /^(.*?)(\d{0,9})$/s.exec(wanted.slice(0, 90)) ?? [];
  let name = wanted;
  for (let number = Number(digits || 1) + 1; taken.has(name); number += 1) name = `${stem}${number}`;
  return name;
}

/** Returns a free name after the type: `conv1` for the first Conv2d. */
export function freshName(graph: Graph, type: string): string {
  const stem = type.toLowerCase().replace(/\dd$/, "");
  return freeName(/\d$/.test(stem) ? `${stem}_1` : `${stem}1`, namesOf(graph));
}

export function spellingFault(name: string): string | null {
  return /^[\w-]{1,100}$/.test(name) ? null : "Use the letters a to z, digits, _ and -.";
}

/** Returns why the layer `current` cannot be called `name`, or null if it can. */
export function nameFault(graph: Graph, current: string, name: string): string | null {
  const isTaken = name !== current && findLayer(graph, name);
  return spellingFault(name) ?? (isTaken ? `Another layer is already called ${name}.` : null);
}

/** Renames each later layer with a taken name, as the canvas tells layers by name. Links mean the first. */
export function withUniqueNames(graph: Graph): Graph {
  const [taken, seen] = [namesOf(graph), new Set<string>()];
  const layers = graph.layers.map((layer) => {
    const name = seen.has(layer.name) ? freeName(layer.name, taken) : layer.name;
    seen.add(name);
    taken.add(name);
    return name === layer.name ? layer : { ...layer, name };
  });
  const updated = layers.every((layer, index) => layer === graph.layers[index])
    ? graph
    : { ...graph, layers };
  return blocksOf(graph).reduce((whole, [type, body]) => {
    const unique = withUniqueNames(body);
    return unique === body ? whole : withEntry(whole, "blocks", type, unique);
  }, updated);
}

/** Returns the blocks that have enough structure to draw. */
export function blocksOf(graph: Graph): [type: string, body: Graph][] {
  return Object.entries(graph.blocks ?? {}).flatMap(([type, body]) => (isGraph(body) ? [[type, body]] : []));
}

export function findBlock(graph: Graph, type: string): Graph | undefined {
  const body = own(graph.blocks, type);
  return isGraph(body) ? body : undefined;
}

/** Returns the document less what only the editor reads, so that moving a layer asks for no new report. */
export function withoutPositions(graph: Graph): Graph {
  const bare = { ...graph, layers: graph.layers.map(({ position: _, ...layer }) => layer) };
  return blocksOf(graph).reduce(
    (whole, [type, body]) => withEntry(whole, "blocks", type, withoutPositions(body)),
    bare,
  );
}
