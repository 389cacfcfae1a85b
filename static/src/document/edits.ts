/** Every change to a document is one of these values, applied by a pure function. */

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
import { arrange, makeRoomBelow } from "./layout";
import { redirect, rewire } from "./wiring";

export type Edit =
  | { kind: "add"; layer: Layer }
  | { kind: "insert"; layer: Layer; after: string }
  | { kind: "remove"; names: string[]; links: Pick<Link, "target" | "slot">[] }
  | { kind: "setInputs"; name: string; inputs: string[] }
  | { kind: "rename"; name: string; to: string }
  | { kind: "configure"; name: string; key: string; value: unknown }
  | { kind: "setRepeat"; name: string; value: unknown }
  | { kind: "setArg"; key: string; value: unknown }
  | { kind: "setOutput"; name: string }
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
    case "setOutput":
      return { ...graph, outputs: [edit.name] };
    case "move":
      return edit.positions.reduce(
        (moved, [name, position]) => update(moved, name, (layer) => ({ ...layer, position })),
        graph,
      );
    case "arrange":
      return arrange(graph);
  }
}

/** The edit that feeds `reference` to `target`. A layer with no input to spare gives up its last one. */
export function connection(graph: Graph, reference: string, target: Layer, maxInputs: number | null): Edit {
  const kept = inputsOf(graph, target).slice(0, maxInputs === null ? undefined : maxInputs - 1);
  return { kind: "setInputs", name: target.name, inputs: [...kept, reference] };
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

function insert(graph: Graph, added: Layer, after: string): Graph {
  const room = makeRoomBelow(graph, after);
  return redirect(
    room.graph,
    (reference) => [reference === after ? added.name : reference],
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
    graph,
    (reference) => (parseReference(reference).source === name ? heir : [reference]),
    (layers) => layers.filter((layer) => layer.name !== name),
  );
}

/** An Input's stand-in shape is found by the Input's name. The old arg stays if a setting reads it. */
function renameStandIn(graph: Graph, name: string, to: string): Graph {
  const [old, next] = [`${name}_shape`, `${to}_shape`];
  const shape = graph.args?.[old];
  if (!graph.args || shape === undefined || !isStandIn(graph, old) || to.includes("-")) return graph;
  const isRead = JSON.stringify(graph.layers).includes(`$${old}`);
  return { ...graph, args: withKey({ ...graph.args, [next]: shape }, old, isRead ? shape : undefined) };
}

function rename(graph: Graph, name: string, to: string): Graph {
  function follow(reference: string): string[] {
    const { source, output } = parseReference(reference);
    return [source === name ? formatReference(to, output) : reference];
  }
  return redirect(renameStandIn(graph, name, to), follow, (layers) =>
    layers.map((layer) => ({
      ...layer,
      ...(layer.name === name && { name: to }),
      ...(layer.share === name && { share: to }),
    })),
  );
}
