/** Changes to an arg of the model or of a block, which everything that reads it follows. */

import { mapValues, substitute, substituteIn } from "./expressions";
import { blocksOf, findBlock, type Graph, isStandIn, type Layer, own, withEntry, withKey } from "./graph";
import { bodyOf, typeOf } from "./scope";

/** Why a new arg cannot have this name. A block's would hide the model's. */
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
  return everywhere(declared, (layer) =>
    typeOf(graph, layer) === block && layer.config ? change(layer, "config") : layer,
  );
}

export function renameArg(graph: Graph, block: string | undefined, arg: string, to: string): Graph {
  return changeSetters(replaceReads(graph, block, arg, `$${to}`), block, (holder, key) =>
    withKey(holder, key, renamedKey(holder[key] as Record<string, unknown>, arg, to)),
  );
}

/** What read the arg holds its value instead. */
export function removeArg(graph: Graph, block: string | undefined, arg: string): Graph {
  const inlined = replaceReads(graph, block, arg, own(bodyOf(graph, block).args, arg));
  return changeSetters(inlined, block, (holder, key) => withEntry(holder, key, arg, undefined));
}
