/** Every change to a document is one of these values, applied by a pure function. */

import { applyPatch, type Operation } from "fast-json-patch";
import { removeArg, renameArg } from "./args";
import { group, renameBlock, ungroup } from "./blocks";
import { type Paste, paste } from "./fragments";
import {
  findLayer,
  formatReference,
  type Graph,
  inputsOf,
  isStandIn,
  type Layer,
  type Link,
  own,
  type Point,
  parseReference,
  partnersOf,
  withEntry,
  withKey,
} from "./graph";
import { arrange, closeRows, makeRoomBelow, withPositions } from "./layout";
import type { Lora } from "./lora";
import { withOutputsKept } from "./loss";
import { originOf, withNamesFollowing, withNewcomersApart, withOrigin } from "./origins";
import { within } from "./scope";
import { redirect, rewire, type WiredLayer } from "./wiring";

export type Patch = Operation[];

/** Is an edit that stays inside the model's own layers, or inside one block's. */
type LocalEdit =
  | { kind: "add"; layer: Layer }
  | { kind: "insert"; layer: Layer; after: string }
  | { kind: "splice"; layer: Layer; link: Link }
  | { kind: "remove"; names: string[]; links: Pick<Link, "target" | "slot">[] }
  | { kind: "setInputs"; name: string; inputs: string[] }
  | { kind: "forgetOrigin"; name: string }
  | { kind: "retype"; name: string; type: string; config: Layer["config"] }
  | { kind: "configure"; name: string; key: string; value: unknown }
  | { kind: "nameParameter"; name: string; key: string; to: string | undefined }
  | { kind: "setRepeat"; name: string; value: unknown }
  | { kind: "freeze"; name: string; frozen: boolean }
  | { kind: "setLora"; name: string; lora: Lora | undefined }
  | { kind: "setArg"; key: string; value: unknown }
  | { kind: "setOutputs"; outputs: string[] }
  | { kind: "share"; name: string; owner: string | undefined }
  | { kind: "move"; positions: [name: string, position: Point][] }
  | { kind: "arrange" };

/** Is an edit that changes the paths of layers. In a model with weights, those layers note their origins. */
type Regrouping = { keepsWeights?: boolean } & (
  | { kind: "rename"; name: string; to: string }
  | { kind: "group"; names: string[]; type: string }
  | { kind: "ungroup"; name: string }
);

export type Edit =
  | LocalEdit
  | Regrouping
  | ({ kind: "paste" } & Paste)
  | { kind: "renameBlock"; type: string; to: string }
  | { kind: "removeBlock"; type: string }
  | { kind: "renameArg"; key: string; to: string }
  | { kind: "removeArg"; key: string }
  | { kind: "patch"; patch: Patch }
  | { kind: "replace"; graph: Graph };

/** Returns the document after an edit. `block` is the one that is open, if any. */
export function applyEdit(graph: Graph, edit: Edit, block?: string): Graph {
  const edited = applied(graph, edit, block);
  return ["add", "insert", "splice", "paste", "patch"].includes(edit.kind)
    ? withNewcomersApart(graph, edited, block)
    : edited;
}

function applied(graph: Graph, edit: Edit, block: string | undefined): Graph {
  switch (edit.kind) {
    case "rename":
      return withNamesFollowing(
        graph,
        within(graph, block, (body) => rename(body, edit.name, edit.to, edit.keepsWeights)),
        block,
        ([first = "", ...rest]) => [first === edit.name ? edit.to : first, ...rest],
      );
    case "paste":
      return paste(graph, block, edit);
    case "group":
      return group(graph, block, edit.names, edit.type, edit.keepsWeights);
    case "ungroup":
      return ungroup(graph, block, edit.name, edit.keepsWeights);
    case "renameBlock":
      return renameBlock(graph, edit.type, edit.to);
    case "removeBlock":
      return withEntry(graph, "blocks", edit.type, undefined);
    case "renameArg":
      return renameArg(graph, block, edit.key, edit.to);
    case "removeArg":
      return removeArg(graph, block, edit.key);
    case "patch":
      // Both are copied: the library works in place, and later steps write into what earlier ones added.
      return withPositions(applyPatch(structuredClone(graph), structuredClone(edit.patch)).newDocument);
    case "replace":
      return withPositions(edit.graph);
    default:
      return within(graph, block, (body) => applyLocally(body, edit));
  }
}

function applyLocally(graph: Graph, edit: LocalEdit): Graph {
  switch (edit.kind) {
    case "add":
      return withOutputsKept(
        graph,
        rewire(graph, (layers) => [...layers, { ...edit.layer, inputs: edit.layer.inputs ?? [] }]),
      );
    case "insert":
      return insert(graph, edit.layer, edit.after);
    case "splice":
      return splice(graph, edit.layer, edit.link);
    case "remove": {
      const gone = graph.layers.filter(({ name }) => edit.names.includes(name));
      return closeRows(edit.names.reduce(removeLayer, removeLinks(graph, edit.links)), gone);
    }
    case "setInputs":
      return rewire(graph, (layers) =>
        layers.map((layer) => (layer.name === edit.name ? { ...layer, inputs: edit.inputs } : layer)),
      );
    case "forgetOrigin":
      return update(graph, edit.name, (layer) => withOrigin(layer, layer.name));
    case "retype":
      return update(handOverWeights(graph, edit.name), edit.name, ({ share: _, param_names: __, ...layer }) =>
        withKey({ ...layer, type: edit.type }, "config", edit.config),
      );
    case "configure":
      return configure(graph, edit.name, edit.key, edit.value);
    case "nameParameter":
      return update(graph, edit.name, (layer) => withEntry(layer, "param_names", edit.key, edit.to));
    case "setRepeat":
      return updateWithPartners(graph, edit.name, (layer) => withKey(layer, "repeat", edit.value));
    case "freeze":
      return updateWithPartners(graph, edit.name, (layer) =>
        withKey(layer, "frozen", edit.frozen || undefined),
      );
    case "setLora":
      return updateWithPartners(graph, edit.name, (layer) => withKey(layer, "lora", edit.lora));
    case "setArg":
      return withEntry(graph, "args", edit.key, edit.value);
    case "setOutputs":
      return withKey(graph, "outputs", edit.outputs.length > 0 ? edit.outputs : undefined);
    case "share":
      return share(graph, edit.name, findLayer(graph, edit.owner));
    case "move": {
      const moved = new Map(edit.positions);
      const layers = graph.layers.map((layer) =>
        moved.has(layer.name) ? { ...layer, position: moved.get(layer.name) } : layer,
      );
      return { ...graph, layers };
    }
    case "arrange":
      return arrange(graph);
  }
}

export interface Arity {
  min_inputs: number;
  max_inputs: number | null;
}

/**
 * Returns the edit that feeds `reference` to `target`, at `slot` or else last. A document has no empty slots,
 * so while some are missing the later inputs move along. Once the layer has a full set, the new input
 * replaces the old.
 */
export function connection(
  graph: Graph,
  reference: string,
  target: Layer,
  arity: Arity,
  slot?: number,
): Edit {
  const inputs = [...inputsOf(graph, target)];
  const maximum = arity.max_inputs ?? Number.POSITIVE_INFINITY;
  const isFull = inputs.length >= maximum || inputs.length === arity.min_inputs;
  inputs.splice(slot ?? Math.min(inputs.length, maximum - 1), isFull ? 1 : 0, reference);
  return { kind: "setInputs", name: target.name, inputs: inputs.slice(0, maximum) };
}

function update(graph: Graph, name: string, change: (layer: Layer) => Layer): Graph {
  return { ...graph, layers: graph.layers.map((layer) => (layer.name === name ? change(layer) : layer)) };
}

function updateWithPartners(graph: Graph, name: string, change: (layer: Layer) => Layer): Graph {
  const layer = findLayer(graph, name);
  const changed = layer ? [layer, ...partnersOf(graph, layer)] : [];
  return { ...graph, layers: graph.layers.map((one) => (changed.includes(one) ? change(one) : one)) };
}

/** Changes a layer's setting. Layers that share weights follow each other in those on which they agree. */
function configure(graph: Graph, name: string, key: string, value: unknown): Graph {
  const setting = (layer: Layer | undefined) => JSON.stringify(own(layer?.config, key));
  const old = setting(findLayer(graph, name));
  return updateWithPartners(graph, name, (layer) =>
    setting(layer) === old ? withEntry(layer, "config", key, value) : layer,
  );
}

/** Makes a layer share the owner's weights. Those must have one shape, so it takes the owner's settings too. */
function share(graph: Graph, name: string, owner: Layer | undefined): Graph {
  if (!owner) return update(graph, name, (layer) => withKey(layer, "share", undefined));
  return update(handOverWeights(graph, name), name, ({ param_names: _, ...layer }) => ({
    ...["config", "repeat", "frozen", "lora"].reduce(
      (taking, key) => withKey(taking, key, owner[key]),
      layer as Layer,
    ),
    share: owner.name,
  }));
}

/** Puts a new layer, or an unconnected one, on a link. */
function splice(graph: Graph, { position: _, inputs: __, ...added }: Layer, link: Link): Graph {
  const spliced = rewire(graph, (layers) =>
    layers.flatMap((layer) => {
      if (layer.name !== link.target) return layer.name === added.name ? [] : [layer];
      const inputs = [formatReference(link.source, link.output)];
      return [
        { ...added, inputs },
        { ...layer, inputs: layer.inputs.with(link.slot, added.name) },
      ];
    }),
  );
  return withPositions(spliced);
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

/** Removes a layer. One with a single input hands it to its readers, so the chain heals. */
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

/** Makes the first layer that shares the weights of `name` their owner. */
function handOverWeights(graph: Graph, name: string): Graph {
  const heir = graph.layers.find((layer) => layer.share === name);
  const names = findLayer(graph, name)?.param_names;
  const layers = graph.layers.map((layer) => {
    if (layer === heir) return withKey(withKey(layer, "share", undefined), "param_names", names);
    return layer.share === name ? { ...layer, share: heir?.name } : layer;
  });
  return { ...graph, layers };
}

/** Renames the arg of an Input's stand-in shape along with the Input. The old arg stays if a setting reads it. */
function moveStandIn(graph: Graph, name: string, to: string | undefined): Graph {
  const old = `${name}_shape`;
  const shape = graph.args?.[old];
  if (!graph.args || shape === undefined || !isStandIn(graph, old) || to?.includes("-")) return graph;
  const isRead = JSON.stringify([graph.layers, graph.blocks]).includes(`$${old}`);
  const args = to ? { ...graph.args, [`${to}_shape`]: shape } : graph.args;
  return { ...graph, args: withKey(args, old, isRead ? shape : undefined) };
}

function rename(graph: Graph, name: string, to: string, keepsWeights = false): Graph {
  function follow(reference: string): string[] {
    // A name that is being corrected may hold a colon.
    if (reference === name) return [to];
    const { source, output } = parseReference(reference);
    return [source === name ? formatReference(to, output) : reference];
  }
  const renamed = (layer: WiredLayer) =>
    withOrigin(
      { ...layer, name: to },
      (keepsWeights && layer.type !== "Input") || "origin" in layer ? originOf(layer) : to,
    );
  return redirect(moveStandIn(graph, name, to), follow, (layers) =>
    layers.map((layer) => ({
      ...(layer.name === name ? renamed(layer) : layer),
      ...(layer.share === name && { share: to }),
    })),
  );
}
