/**
 * Makes random refactorings of a document, as the editor offers them.
 * `tests/engine/document/test_refactorings.py` runs the results in the engine.
 */

import { argFault, removeArgFault, renameArgFault } from "./args";
import { groupFault, ungroupFault } from "./blocks";
import { applyEdit, type Edit } from "./edits";
import { copy } from "./fragments";
import { findBlock, type Graph, isSource, isStandIn, type Layer, nameFault, outputsOf, own } from "./graph";
import { withPositions } from "./layout";
import { joinPath, type Scope, scopeAt, typeOf } from "./scope";
import { isExpression } from "./values";

type Pick = <T>(items: T[]) => T;
/** Gives edits, or nothing where the editor would refuse. */
type Refactoring = (graph: Graph, scope: Scope, pick: Pick) => Edit[] | false;

// So few that they often clash with each other, and with what the documents have.
const LAYER_NAMES = ["a", "b", "fc", "fc2", "unit", "head", "x", "0"];
const ARG_NAMES = ["width", "size", "depth", "n"];
const BLOCK_NAMES = ["Unit", "Stage", "A", "B", "C", "D", "E", "F"];

function picker(seed: number): Pick {
  let state = Math.imul(seed + 1, 2654435761);
  return (items) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return items[Math.floor((state / 2 ** 32) * items.length)] as (typeof items)[number];
  };
}

function someLayers({ layers }: Graph, pick: Pick): string[] {
  const start = layers.indexOf(pick(layers));
  return layers
    .slice(start, start + pick([1, 2, 3, 4]))
    .flatMap(({ name, type }) => (type === "Input" ? [] : name));
}

function someArg(graph: Graph, { body }: Scope, pick: Pick): string | undefined {
  return pick(Object.keys(body.args ?? {}).filter((arg) => !isStandIn(graph, arg)));
}

function blockUses(graph: Graph, body: Graph): Layer[] {
  return body.layers.filter((layer) => findBlock(graph, typeOf(graph, layer)));
}

const REFACTORINGS: Record<string, Refactoring> = {
  rename(_, { body }, pick) {
    const [{ name }, to] = [pick(body.layers), pick(LAYER_NAMES)];
    return !nameFault(body, name, to) && [{ kind: "rename", name, to, keepsWeights: true }];
  },
  group(graph, { body }, pick) {
    const [names, type] = [someLayers(body, pick), pick(BLOCK_NAMES)];
    return (
      !own(graph.blocks, type) &&
      !groupFault(body, names) && [{ kind: "group", names, type, keepsWeights: true }]
    );
  },
  ungroup(graph, { body, block }, pick) {
    const use: Layer | undefined = pick(blockUses(graph, body));
    return (
      !!use && !ungroupFault(graph, block, use) && [{ kind: "ungroup", name: use.name, keepsWeights: true }]
    );
  },
  renameBlock(graph, _, pick) {
    const [type, to] = [pick(Object.keys(graph.blocks ?? {})), pick(BLOCK_NAMES)];
    return !!type && !own(graph.blocks, to) && [{ kind: "renameBlock", type, to }];
  },
  addArg(graph, { body, block }, pick) {
    const [{ name, config }, arg] = [pick(body.layers), pick(ARG_NAMES)];
    const [key, value] = pick(Object.entries(config ?? {})) ?? [];
    if (!key || value == null || [value].flat().some(isExpression) || argFault(graph, block, arg))
      return false;
    return [
      { kind: "setArg", key: arg, value },
      { kind: "configure", name, key, value: `$${arg}` },
    ];
  },
  renameArg(graph, scope, pick) {
    const [key, to] = [someArg(graph, scope, pick), pick(ARG_NAMES)];
    return !!key && !renameArgFault(graph, scope.block, key, to) && [{ kind: "renameArg", key, to }];
  },
  removeArg(graph, scope, pick) {
    const key = someArg(graph, scope, pick);
    return !!key && !removeArgFault(graph, scope.block, key) && [{ kind: "removeArg", key }];
  },
  twin(graph, { body, block, steps }, pick) {
    const names = someLayers(body, pick);
    const twins = body.layers.filter((layer) => names.includes(layer.name));
    const fragment = copy(
      graph,
      block,
      names,
      steps.map(({ layer }) => layer),
    );
    return (
      twins.length > 0 && !twins.some(isSource) && [{ kind: "paste", fragment, at: [0, 0], twins: names }]
    );
  },
};

/** Returns the documents on the way, each with the refactoring that made it. */
export function refactored(start: Graph, seed: number, count: number) {
  const [pick, steps] = [picker(seed), [] as { kind: string; edits: Edit[]; path: string; graph: Graph }[]];
  let graph = withPositions(start);
  while (steps.length < count) {
    let scope = scopeAt(graph, "");
    while (blockUses(graph, scope.body).length > 0 && pick([true, false]))
      scope = scopeAt(graph, joinPath(scope.path, pick(blockUses(graph, scope.body)).name));
    const [kind, refactor] = pick(Object.entries(REFACTORINGS));
    const edits = refactor(graph, scope, pick);
    if (!edits) continue;
    graph = edits.reduce((done, edit) => applyEdit(done, edit, scope.block), graph);
    steps.push({ kind, edits, path: scope.path, graph });
  }
  return steps;
}

/** Returns all the layers at `path`, pasted into a model that has nothing but the args and blocks of `other`. */
export function pasted(graph: Graph, path: string, other: Graph): Graph {
  const { body, block, steps } = scopeAt(withPositions(graph), path);
  const names = body.layers.map(({ name }) => name);
  const fragment = copy(
    graph,
    block,
    names,
    steps.map(({ layer }) => layer),
  );
  const target = { layers: [], args: other.args, blocks: other.blocks };
  return { ...applyEdit(target, { kind: "paste", fragment, at: [0, 0] }), outputs: outputsOf(body) };
}
