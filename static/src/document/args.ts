/** Changes an arg of the model or of a block, and everything that reads it. */

import { argsIn, argsRead, mapValues, substitute, substituteIn } from "./expressions";
import { blocksOf, findBlock, type Graph, isStandIn, type Layer, own, withEntry, withKey } from "./graph";
import { bodyOf, typeOf } from "./scope";
import { usesIn, withModelArgs } from "./uses";
import { formatValue } from "./values";

/** Returns why a new arg cannot have this name. A block's would hide the model's. */
export function argFault(graph: Graph, block: string | undefined, name: string): string | null {
  if (!/^\w{1,100}$/.test(name)) return "Use the letters a to z, digits and _.";
  if (isStandIn(graph, name)) return `$${name} comes from the data.`;
  const others = block === undefined ? [] : [bodyOf(graph, block)];
  return [graph, ...others].some(({ args }) => own(args, name) !== undefined)
    ? `There is already an argument $${name}.`
    : null;
}

/** Changes every layer of the model and of its blocks. */
export function everywhere(graph: Graph, change: (layer: Layer) => Layer): Graph {
  const changed = (body: Graph) => ({ ...body, layers: body.layers.map(change) });
  return blocksOf(graph).reduce(
    (whole, [type, body]) => withEntry(whole, "blocks", type, changed(body)),
    changed(graph),
  );
}

function replaceReads(graph: Graph, block: string | undefined, arg: string, value: unknown): Graph {
  const lookup = (read: string) => (read === arg ? value : undefined);
  const replaced = (body: Graph) => ({
    ...body,
    layers: body.layers.map((layer) => substituteIn(layer, lookup)),
  });
  if (block !== undefined)
    return withEntry(graph, "blocks", block, replaced(findBlock(graph, block) as Graph));
  return blocksOf(graph).reduce((whole, [type, body]) => {
    // A block's own arg hides the model's from its layers, but not from its defaults.
    const inner = own(body.args, arg) === undefined ? replaced(body) : body;
    const defaults = body.args && mapValues(body.args, (one) => substitute(one, lookup));
    return withEntry(whole, "blocks", type, withKey(inner, "args", defaults));
  }, replaced(graph));
}

export function renamedKey(record: Record<string, unknown>, key: string, to: string) {
  return Object.fromEntries(Object.entries(record).map(([name, value]) => [name === key ? to : name, value]));
}

/** Changes where an arg is set: among the args, and for a block's in each layer that uses the block. */
function changeSetters(
  graph: Graph,
  block: string | undefined,
  change: <T extends Record<string, unknown>>(holder: T, key: "args" | "config") => T,
): Graph {
  if (block === undefined) return change(graph, "args");
  const declared = withEntry(graph, "blocks", block, change(findBlock(graph, block) as Graph, "args"));
  const users = new Set(usesIn(graph).flatMap(({ layer, type }) => (type === block ? layer : [])));
  return everywhere(declared, (layer) =>
    (users.has(layer) || typeOf(graph, layer) === block) && layer.config ? change(layer, "config") : layer,
  );
}

export function renameArg(graph: Graph, block: string | undefined, arg: string, to: string): Graph {
  const declared = changeSetters(graph, block, (holder, key) =>
    withKey(holder, key, renamedKey(holder[key] as Record<string, unknown>, arg, to)),
  );
  return replaceReads(declared, block, arg, `$${to}`);
}

/** Returns why the arg cannot take this name. */
export function renameArgFault(
  graph: Graph,
  block: string | undefined,
  arg: string,
  to: string,
): string | null {
  const [hider] =
    blocksOf(graph).find(
      ([, { args, layers }]) =>
        own(args, to) !== undefined && own(args, arg) === undefined && argsRead(layers).includes(arg),
    ) ?? [];
  if (block === undefined && hider) return `${hider} reads $${arg}, and has its own argument $${to}.`;
  return argFault(graph, block, to);
}

/** Returns what an arg holds wherever it counts, each value once and with a layer that gives it. */
function valuesInUse(
  graph: Graph,
  block: string | undefined,
  arg: string,
): { value: unknown; layer?: Layer }[] {
  const { args } = bodyOf(graph, block);
  const uses = block === undefined ? [] : usesIn(graph).filter(({ type }) => type === block);
  const given = uses.map(({ layer, args }) => ({ layer, value: own(args, arg) }));
  const found = uniqueValues(given.length > 0 ? given : [{ value: own(args, arg) }]);
  // A value goes on reading the model's args, unless the uses spell it differently or the block hides one of them.
  const hides = (read: string) => read !== arg && own(args, read) !== undefined;
  return block === undefined || (found.length === 1 && !argsIn(found[0]?.value).some(hides))
    ? found
    : uniqueValues(found.map((one) => ({ ...one, value: withModelArgs(graph, one.value) })));
}

function uniqueValues(all: { value: unknown; layer?: Layer }[]) {
  return [...new Map(all.map((one) => [JSON.stringify(one.value), one])).values()];
}

/** Returns why no one value can be written in the arg's place, or null if one can. */
export function removeArgFault(graph: Graph, block: string | undefined, arg: string): string | null {
  const values = valuesInUse(graph, block, arg);
  if (values.length === 1 || !argsRead(bodyOf(graph, block).layers).includes(arg)) return null;
  const some = values.slice(0, 3).map(({ value, layer }) => `${formatValue(value)} in \`${layer?.name}\``);
  return `It is ${some.join(", ")}. Give every use of \`${block}\` the same value first, or ungroup those that differ.`;
}

/** Removes an arg. What read it holds the value in use instead. */
export function removeArg(graph: Graph, block: string | undefined, arg: string): Graph {
  const unset = changeSetters(graph, block, (holder, key) => withEntry(holder, key, arg, undefined));
  return replaceReads(unset, block, arg, valuesInUse(graph, block, arg)[0]?.value);
}
