/** Gives what each layer's card says, as plain values: the canvas, a diagram and a saved image all draw from them. */

import { type Node, Position } from "@xyflow/react";
import type { Problem } from "../../api/types";
import type { FrozenState } from "../../document/freezing";
import { type Graph, type Layer, linksOf, outputLayers, spellingFault } from "../../document/graph";
import { NODE, positionOf } from "../../document/layout";
import { DEFAULT_RANK, loraOf } from "../../document/lora";
import { formatValue } from "../../document/values";
import { formatShape } from "../../shell/format";
import { BLOCK_FAMILY, type Kind, type Kinds, outputNames } from "../catalogue";
import { type Findings, gravest, MEASURES, type Measure, NO_FINDINGS } from "../findings";
import type { CardHealth } from "./cardHealth";
import { type Note, placeNotes } from "./notes";

const DOT = 9;

export interface Card extends Record<string, unknown> {
  family: string | undefined;
  type: string;
  settings: string;
  cost: string;
  /** Holds the layer's cost against the dearest layer's, from 0 to 1. */
  bar: number;
  /** Holds a name for each dot. */
  inputs: string[];
  outputs: { name: string; shape: string | undefined }[];
  repeat: string | undefined;
  /** Names the layer that owns the weights, where several use them. */
  owner: string | undefined;
  frozenState: FrozenState | undefined;
  loraRank: number | undefined;
  isBlock: boolean;
  isOutput: boolean;
  isChanged: boolean;
  cardHealth: CardHealth["figures"] | undefined;
  note: Note | undefined;
}

export type LayerNode = Node<Card, "layer">;

export interface Drawing {
  body: Graph;
  kinds: Kinds;
  findings: Map<string, Findings>;
  frozenState: Map<string, FrozenState>;
  measure?: Measure;
  cardHealth?: Map<string, CardHealth>;
  changed?: Set<string>;
}

/** Returns a layer's settings as a call would be written: those that are required go by their place. */
function settingsOf({ config }: Layer, kind: Kind | undefined): string {
  const required = kind?.config.required ?? [];
  const text = (value: unknown) => (value === null ? "none" : formatValue(value, "×"));
  const given = Object.entries(config ?? {});
  const placed = required.flatMap((key) =>
    given.filter(([name]) => name === key).map(([, value]) => text(value)),
  );
  const named = given
    .filter(([key]) => !required.includes(key))
    .map(([key, value]) => `${key}=${text(value)}`);
  return given.length > 0 ? `(${[...placed, ...named].join(", ")})` : "";
}

/** Returns the problem with a layer's name, as the report cannot tell a layer by a name that it refuses. */
function misnaming(layer: string): Problem | undefined {
  const fault = spellingFault(layer);
  if (!fault) return undefined;
  return { severity: "error", layer, code: "bad_name", message: `Rename this layer. ${fault}`, fixes: [] };
}

/** Returns a dot's distance from the card's left edge. */
export function dotX(index: number, count: number): number {
  return (NODE.width * (index + 1)) / (count + 1);
}

function dotRow(type: "source" | "target", count: number) {
  const [position, y] = type === "source" ? [Position.Bottom, NODE.height] : [Position.Top, 0];
  const dot = { type, position, y: y - DOT / 2, width: DOT, height: DOT };
  return Array.from({ length: count }, (_, index) => ({
    ...dot,
    id: String(index),
    x: dotX(index, count) - DOT / 2,
  }));
}

const knownHandles = new Map<string, LayerNode["handles"]>();

/** Returns a node's handles, with which the library draws a link without first measuring the layers at its ends. */
function handlesOf({ inputs, outputs }: Card): LayerNode["handles"] {
  const key = `${inputs.length} ${outputs.length}`;
  if (!knownHandles.has(key))
    knownHandles.set(key, [...dotRow("target", inputs.length), ...dotRow("source", outputs.length)]);
  return knownHandles.get(key);
}

export function nodesOf({
  body,
  kinds,
  findings,
  frozenState,
  measure = "parameters",
  cardHealth,
  changed,
}: Drawing): LayerNode[] {
  const found = (name: string) => findings.get(name) ?? NO_FINDINGS;
  const ends = new Set(outputLayers(body));
  const owners = new Set(body.layers.map(({ share }) => share));
  const notes = placeNotes(
    body.layers,
    ({ name }) => misnaming(name) ?? gravest(found(name)) ?? cardHealth?.get(name)?.finding,
  );
  const dearest = Math.max(1, ...body.layers.map(({ name }) => found(name).costs[measure]));
  const [read, fed] = [new Map<string, number>(), new Set<string>()];
  for (const { source, output, target } of linksOf(body)) {
    read.set(source, Math.max(read.get(source) ?? 0, output + 1));
    fed.add(target);
  }

  function cardOf(layer: Layer): Card {
    const { name, type, share, repeat } = layer;
    const [kind, { shapes, costs }] = [kinds.of(layer), found(name)];
    const outputs = outputNames(kind, layer, Math.max(shapes?.length ?? 0, read.get(name) ?? 0));
    const lora = loraOf(layer);
    const single = kind?.max_inputs === 0 && !fed.has(name) ? [] : [""];
    return {
      family: kind?.family,
      type,
      settings: settingsOf(layer, kind),
      cost: costs[measure] > 0 ? MEASURES[measure].format(costs[measure]) : "",
      bar: costs[measure] / dearest,
      inputs: kind?.input_names.length ? kind.input_names : single,
      outputs: outputs.map((name, index) => ({ name, shape: shapes?.[index] && formatShape(shapes[index]) })),
      repeat: repeat == null ? undefined : formatValue(repeat),
      owner: share != null ? formatValue(share) : owners.has(name) ? name : undefined,
      frozenState: frozenState.get(name),
      loraRank: lora && (lora.rank ?? DEFAULT_RANK),
      isBlock: kind?.family === BLOCK_FAMILY,
      isOutput: ends.has(name),
      isChanged: changed?.has(name) ?? false,
      cardHealth: cardHealth?.get(name)?.figures,
      note: notes.get(name),
    };
  }

  return body.layers.map((layer) => {
    const [[x, y], data] = [positionOf(layer), cardOf(layer)];
    return {
      id: layer.name,
      type: "layer",
      position: { x, y },
      ...NODE,
      measured: NODE,
      handles: handlesOf(data),
      ariaRole: "group",
      ariaLabel: `Layer ${layer.name}`,
      data,
    };
  });
}
