/** Finds how two documents differ, for History. */

import { counted, formatList } from "../shell/format";
import { argsRead, substituteIn } from "./expressions";
import { isFrozen } from "./freezing";
import {
  findBlock,
  findLayer,
  type Graph,
  isRecord,
  type Layer,
  namesOf,
  outputsOf,
  own,
  withoutPositions,
} from "./graph";
import { wiredLayers } from "./wiring";

/** Returns JSON in which the order of keys does not show. */
function textOf(value: unknown): string {
  return JSON.stringify(value, (_, part) =>
    isRecord(part) ? Object.fromEntries(Object.entries(part).sort(([a], [b]) => (a < b ? -1 : 1))) : part,
  );
}

/** Returns the blocks that a layer is made of, at any depth, with the model's args that they read. */
function partsOf(graph: Graph, layer: Layer): unknown[] {
  const types = new Set([layer.type]);
  const parts = [];
  for (const type of types) {
    const body = findBlock(graph, type);
    if (!body) continue;
    const outer = (arg: string) => (own(body.args, arg) === undefined ? own(graph.args, arg) : undefined);
    parts.push(body, argsRead(body.layers).map(outer));
    for (const inner of body.layers) types.add(substituteIn(inner, outer).type);
  }
  return parts;
}

/** Returns each layer as it takes effect: with args filled in, its links spelt out and its block's layers. */
function meanings(graph: Graph): Map<string, string> {
  const bare = withoutPositions(graph);
  function meaning(written: Layer): string {
    const layer = substituteIn(written, (arg) => own(graph.args, arg));
    return textOf([{ ...layer, config: layer.config ?? {}, frozen: isFrozen(layer) }, partsOf(bare, layer)]);
  }
  return new Map(wiredLayers(bare).map((layer) => [layer.name, meaning(layer)]));
}

/** Returns the layers of `graph` that `other` lacks, or has otherwise. */
export function changedLayers(graph: Graph, other: Graph): Set<string> {
  const theirs = meanings(other);
  return new Set(
    [...meanings(graph)].filter(([name, text]) => theirs.get(name) !== text).map(([name]) => name),
  );
}

function quoted(names: string[]): string {
  return formatList(names.map((name) => `\`${name}\``));
}

function argDifferences(version: Graph, canvas: Graph): string[] {
  return Object.keys({ ...version.args, ...canvas.args }).flatMap((arg) => {
    const [then, now] = [version, canvas].map(({ args }) => textOf(own(args, arg)) ?? "not set");
    return then === now ? [] : `\`$${arg}\` is ${then} here, and ${now} on the canvas.`;
  });
}

/** Returns sentences on how a version differs from the canvas. They call the two the same only if they are. */
export function describeDifferences(version: Graph, canvas: Graph): string {
  if (textOf(version) === textOf(canvas)) return "It is the same as the canvas.";
  const changed = changedLayers(version, canvas).size;
  const names = namesOf(version);
  const later = canvas.layers.filter(({ name }) => !names.has(name)).length;
  const frozenOnlyIn = (graph: Graph, other: Graph) =>
    graph.layers
      .filter(
        (layer) => isFrozen(layer) && findLayer(other, layer.name) && !isFrozen(findLayer(other, layer.name)),
      )
      .map(({ name }) => name);
  const [frozen, unfrozen] = [frozenOnlyIn(version, canvas), frozenOnlyIn(canvas, version)];
  const [then, now] = [outputsOf(version), outputsOf(canvas)];
  const sentences = [
    changed > 0 && `It differs from the canvas in ${counted(changed, "layer")}.`,
    later > 0 && `It lacks ${counted(later, "layer")} that the canvas has.`,
    ...argDifferences(version, canvas),
    frozen.length > 0 && `It freezes ${quoted(frozen)}.`,
    unfrozen.length > 0 && `It does not freeze ${quoted(unfrozen)}.`,
    then.length > 0 &&
      now.length > 0 &&
      then.join() !== now.join() &&
      `Its output is ${quoted(then)}, and the canvas’s is ${quoted(now)}.`,
  ].filter(Boolean);
  if (sentences.length > 0) return sentences.join(" ");
  return textOf(withoutPositions(version)) === textOf(withoutPositions(canvas))
    ? "It differs from the canvas only in its layout."
    : "It has the same layers as the canvas, but its document is written differently.";
}
