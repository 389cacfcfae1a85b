/** Every change to a document is one of these values, applied by a pure function. */

import { applyPatch, type Operation } from "fast-json-patch";
import {
  findLayer,
  formatReference,
  type Graph,
  inputsOf,
  isStandIn,
  type Layer,
  type Link,
  type Point,
  parseReference,
} from "./graph";
import { arrange, makeRoomBelow, withPositions } from "./layout";
import { redirect, rewire } from "./wiring";

export type Patch = Operation[];

export type Edit =
  | { kind: "add"; layer: Layer }
  | { kind: "insert"; layer: Layer; after: string }
  | { kind: "remove"; names: string[]; links: Pick<Link, "target" | "slot">[] }
  | { kind: "setInputs"; name: string; inputs: string[] }
  | { kind: "rename"; name: string; to: string }
  | { kind: "configure"; name: string; key: string; value: unknown }
  | { kind: "setRepeat"; name: string; value: unknown }
  | { kind: "setArg"; key: string; value: unknown }
  | { kind: "setOutputs"; outputs: string[] }
  | { kind: "share"; name: string; owner: string | undefined }
  | { kind: "patch"; patch: Patch }
  | { kind: "move"; positions: [name: string, position: Point][] }
  | { kind: "arrange" };

export function applyEdit(graph: Graph, edit: Edit): Graph {
  switch (edit.kind) {
    case "add":
      return rewire(graph, (layers) => [...layers, { ...edit.layer, inputs: [] }]);
    case "insert":
      return insert(graph, edit.layer, edit.after);
    case "remove":
      return edit.names.reduce(removeLayer, removeLinks(graph, edit.links));
    case "setInputs":
      return rewire(graph, (layers) =>
        layers.map((layer) => (layer.name === edit.name ? { ...layer, inputs: edit.inputs } : layer)),
      );
    case "rename":
      return rename(graph, edit.name, edit.to);
    case "configure":
      return update(graph, edit.name, (layer) => configure(layer, edit.key, edit.value));
    case "setRepeat":
      return update(graph, edit.name, (layer) => withKey(layer, "repeat", edit.value));
    case "setArg":
      return { ...graph, args: withKey(graph.args ?? {}, edit.key, edit.value) };
    case "setOutputs":
      return { ...graph, outputs: edit.outputs };
    case "share":
      return update(graph, edit.name, (layer) => share(layer, findLayer(graph, edit.owner)));
    case "patch":
      // Both are copied: the library works in place, and later steps write into what earlier ones added.
      return withPositions(applyPatch(structuredClone(graph), structuredClone(edit.patch)).newDocument);
    case "move":
      return edit.positions.reduce(
        (moved, [name, position]) => update(moved, name, (layer) => ({ ...layer, position })),
        graph,
      );
    case "arrange":
      return arrange(graph);
  }
}

export interface Arity {
  min_inputs: number;
  max_inputs: number | null;
}

/** The edit that feeds `reference` to `target`, at `slot` or else last. A document has no empty slots, so while
 * some are missing the later inputs move along. Once the layer has a full set, the new input replaces the old. */
export function connection(
  graph: Graph,
  reference: string,
  target: Layer,
  arity: Arity,
  slot?: number,
): Edit {
  const inputs = [...inputsOf(graph, target)];
  const most = arity.max_inputs ?? Number.POSITIVE_INFINITY;
  const isFull = inputs.length >= most || inputs.length === arity.min_inputs;
  inputs.splice(slot ?? Math.min(inputs.length, most - 1), isFull ? 1 : 0, reference);
  return { kind: "setInputs", name: target.name, inputs: inputs.slice(0, most) };
}

/** A copy with `key` set, or without it where `value` is undefined. */
function withKey<T extends Record<string, unknown>>(record: T, key: string, value: unknown): T {
  const copy: Record<string, unknown> = { ...record, [key]: value };
  if (value === undefined) delete copy[key];
  return copy as T;
}

function update(graph: Graph, name: string, change: (layer: Layer) => Layer): Graph {
  return { ...graph, layers: graph.layers.map((layer) => (layer.name === name ? change(layer) : layer)) };
}

function configure(layer: Layer, key: string, value: unknown): Layer {
  const config = withKey(layer.config ?? {}, key, value);
  return withKey(layer, "config", Object.keys(config).length > 0 ? config : undefined);
}

/** Shared weights must have one shape, so the layer takes the owner's settings too. */
function share(layer: Layer, owner: Layer | undefined): Layer {
  if (!owner) return withKey(layer, "share", undefined);
  return { ...withKey(withKey(layer, "config", owner.config), "repeat", owner.repeat), share: owner.name };
}

function insert(graph: Graph, added: Layer, after: string): Graph {
  const room = makeRoomBelow(graph, after);
  return redirect(
    room.graph,
    (reference) => [[after, `${after}:0`].includes(reference) ? added.name : reference],
    (layers) =>
      layers.flatMap((layer) =>
        layer.name === after ? [layer, { ...added, inputs: [after], position: room.position }] : [layer],
      ),
  );
}

function removeLinks(graph: Graph, links: Pick<Link, "target" | "slot">[]): Graph {
  const isCut = (name: string, slot: number) =>
    links.some((link) => link.target === name && link.slot === slot);
  return rewire(graph, (layers) =>
    layers.map((layer) => ({ ...layer, inputs: layer.inputs.filter((_, slot) => !isCut(layer.name, slot)) })),
  );
}

/** A layer with one input hands it to its readers, so the chain heals. */
function removeLayer(graph: Graph, name: string): Graph {
  const removed = findLayer(graph, name);
  const inputs = removed ? inputsOf(graph, removed) : [];
  const heir = inputs.length === 1 ? inputs : [];
  return redirect(
    moveStandIn(handOverWeights(graph, name), name, undefined),
    (reference) => (parseReference(reference).source === name ? heir : [reference]),
    (layers) => layers.filter((layer) => layer.name !== name),
  );
}

/** The first layer that shares the weights of `name` becomes their owner. */
function handOverWeights(graph: Graph, name: string): Graph {
  const heir = graph.layers.find((layer) => layer.share === name);
  const layers = graph.layers.map((layer) =>
    layer.share === name ? withKey(layer, "share", layer === heir ? undefined : heir?.name) : layer,
  );
  return { ...graph, layers };
}

/** An Input's stand-in shape is found by the Input's name, and goes with it. The old arg stays if a setting reads it. */
function moveStandIn(graph: Graph, name: string, to: string | undefined): Graph {
  const old = `${name}_shape`;
  const shape = graph.args?.[old];
  if (!graph.args || shape === undefined || !isStandIn(graph, old) || to?.includes("-")) return graph;
  const isRead = JSON.stringify([graph.layers, graph.blocks]).includes(`$${old}`);
  const args = to ? { ...graph.args, [`${to}_shape`]: shape } : graph.args;
  return { ...graph, args: withKey(args, old, isRead ? shape : undefined) };
}

function rename(graph: Graph, name: string, to: string): Graph {
  function follow(reference: string): string[] {
    const { source, output } = parseReference(reference);
    return [source === name ? formatReference(to, output) : reference];
  }
  return redirect(moveStandIn(graph, name, to), follow, (layers) =>
    layers.map((layer) => ({
      ...layer,
      ...(layer.name === name && { name: to }),
      ...(layer.share === name && { share: to }),
    })),
  );
}
