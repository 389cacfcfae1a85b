/** The model document, as far as the editor reads it. Every other key is carried along untouched. */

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

/** One input of one layer. `slot` is its place in the target's `inputs`. */
export interface Link {
  source: string;
  output: number;
  target: string;
  slot: number;
}

export const EMPTY_GRAPH: Graph = { format: 1, layers: [] };

const SOURCE_TYPES = ["Input", "Parameter"];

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

/** The API stores any draft. This tells whether one has enough structure to draw. */
export function isGraph(value: unknown): value is Graph {
  return (
    isRecord(value) &&
    Array.isArray(value.layers) &&
    value.layers.every(isLayer) &&
    new Set(value.layers.map((layer) => layer.name)).size === value.layers.length &&
    (value.args === undefined || isRecord(value.args)) &&
    (value.blocks === undefined || isRecord(value.blocks)) &&
    (value.outputs == null || isListOf(value.outputs, "string"))
  );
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

/** What a layer with no `inputs` key reads. */
export function impliedInputs(layer: Layer, previous: Layer | undefined): string[] {
  return previous && !SOURCE_TYPES.includes(layer.type) ? [previous.name] : [];
}

export function inputsOf(graph: Graph, layer: Layer): string[] {
  return layer.inputs ?? impliedInputs(layer, graph.layers[graph.layers.indexOf(layer) - 1]);
}

/** The links whose both ends exist. */
export function linksOf(graph: Graph): Link[] {
  const names = new Set(graph.layers.map((layer) => layer.name));
  return graph.layers
    .flatMap((layer) =>
      inputsOf(graph, layer).map((input, slot) => ({ ...parseReference(input), target: layer.name, slot })),
    )
    .filter((link) => names.has(link.source));
}

/** What a model or a block gives, as references. */
export function outputsOf(graph: Graph): string[] {
  return graph.outputs ?? graph.layers.slice(-1).map((layer) => layer.name);
}

export function outputLayers(graph: Graph): string[] {
  return outputsOf(graph).map((reference) => parseReference(reference).source);
}

/** `name` and every layer that its output reaches. */
export function downstreamOf(graph: Graph, name: string): Set<string> {
  const links = linksOf(graph);
  const reached = new Set([name]);
  for (const source of reached) {
    for (const link of links) if (link.source === source) reached.add(link.target);
  }
  return reached;
}

/** Whether an arg only stands in for what data would give: `outputs`, `vocabulary`, or an Input's `<name>_shape`. */
export function isStandIn(graph: Graph, arg: string): boolean {
  return (
    ["outputs", "vocabulary"].includes(arg) ||
    graph.layers.some(({ name, type }) => type === "Input" && arg === `${name}_shape`)
  );
}

/** A free name after the type: `conv1` for the first Conv2d. */
export function freshName(graph: Graph, type: string): string {
  const stem = type.toLowerCase().replace(/\dd$/, "");
  let number = 1;
  while (findLayer(graph, `${stem}${number}`)) number += 1;
  return `${stem}${number}`;
}

/** Why the layer `current` cannot be called `name`, or null if it can. */
export function nameFault(graph: Graph, current: string, name: string): string | null {
  if (!/^[\w-]{1,100}$/.test(name)) return "Use the letters a to z, digits, _ and -.";
  return name !== current && findLayer(graph, name) ? `Another layer is already called ${name}.` : null;
}

/** The document less what only the editor reads, so that moving a layer asks for no new report. */
export function withoutPositions(graph: Graph): Graph {
  return { ...graph, layers: graph.layers.map(({ position: _, ...layer }) => layer) };
}
