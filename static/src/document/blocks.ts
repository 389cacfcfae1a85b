/** Groups layers into a block, and ungroups them again. Neither changes what the network computes. */

import { everywhere, renamedKey } from "./args";
import { argsIn, argsRead, calculate, mapValues, substitute, substituteIn } from "./expressions";
import {
  blocksOf,
  downstreamOf,
  findBlock,
  findLayer,
  formatReference,
  freeName,
  type Graph,
  inputsOf,
  isRecord,
  type Layer,
  namesOf,
  outputLayers,
  outputsOf,
  own,
  parseReference,
  partnersOf,
  portsOf,
  upstreamOf,
  withEntry,
  withKey,
} from "./graph";
import { arrange, boundsOf, closeRows, movedDown, movedTo, NODE, positionOf, ROW } from "./layout";
import { inheritedLora } from "./lora";
import { originOf, withNamesFollowing, withOrigin } from "./origins";
import { bodyOf, joinPath, typeOf, within } from "./scope";
import { usesIn } from "./uses";
import { redirect, type WiredLayer, wiredLayers, withOutputs } from "./wiring";

const MAX_COPIES = 200;

/** Returns the layers that go into a block. The Inputs stay outside, where they feed it. */
function membersOf(body: Graph, names: string[]): WiredLayer[] {
  return wiredLayers(body).filter(({ name, type }) => names.includes(name) && type !== "Input");
}

/** Returns whether a layer, or anything in its block, reads the arg. */
function readsDeeply(graph: Graph, layer: Layer, arg: string): boolean {
  const inner = usesIn(graph, [layer]).flatMap(({ type, args }) => [
    ...argsIn(args),
    ...argsRead(bodyOf(graph, type).layers),
  ]);
  return [...argsRead([layer]), ...inner].includes(arg);
}

/** Returns why the layers cannot share the one `$outputs` and `$vocabulary` that the data gives a block. */
function dataFault(graph: Graph, members: Layer[]): string | null {
  const tokens = portsOf(graph).filter(({ config }) => config?.dtype === "int64");
  const rules = [
    { arg: "outputs", ends: outputLayers(graph), reach: downstreamOf, what: "outputs" },
    { arg: "vocabulary", ends: tokens.map(({ name }) => name), reach: upstreamOf, what: "Inputs" },
  ];
  for (const { arg, ends, reach, what } of rules) {
    const count = (layers: Layer[]) => {
      const reached = reach(graph, ...namesOf({ layers }));
      return ends.filter((end) => reached.has(end)).length;
    };
    const all = count(members);
    const reader = all > 1 && members.find((layer) => count([layer]) < all && readsDeeply(graph, layer, arg));
    if (reader)
      return `\`${reader.name}\` reads \`$${arg}\`, which would be ambiguous in a block that is linked to several ${what}. Leave it out.`;
  }
  return null;
}

/** Returns why these layers cannot become a block, or null if they can. */
export function groupFault(body: Graph, selected: string[]): string | null {
  const members = namesOf({ layers: membersOf(body, selected) });
  if (members.size === 0) return "Select the layers to group. An Input stays outside, and feeds the block.";
  const before = upstreamOf(body, ...members);
  const between = [...downstreamOf(body, ...members)].find((name) => before.has(name) && !members.has(name));
  if (between) return `\`${between}\` lies between the selected layers. Select it too.`;
  const partner = body.layers
    .filter(({ name }) => members.has(name))
    .flatMap((layer) => partnersOf(body, layer))
    .find(({ name }) => !members.has(name));
  return partner
    ? `\`${partner.name}\` shares weights with a selected layer. Select it too.`
    : dataFault(body, membersOf(body, selected));
}

function definitionOf(members: WiredLayer[], fed: string[], given: string[]): Graph {
  const taken = namesOf({ layers: members });
  const ports = fed.map((reference) => {
    const name = freeName(fed.length === 1 ? "x" : parseReference(reference).source, taken);
    taken.add(name);
    return { name, type: "Input" };
  });
  const layers = members.map((layer) => ({
    ...layer,
    inputs: layer.inputs.map((input) => ports[fed.indexOf(input)]?.name ?? input),
  }));
  return withOutputs(arrange({ layers: [...ports, ...layers] }), given);
}

export function group(
  graph: Graph,
  block: string | undefined,
  names: string[],
  type: string,
  keepsWeights = false,
): Graph {
  const body = bodyOf(graph, block);
  const members = membersOf(body, names);
  const inside = namesOf({ layers: members });
  const isInside = (reference: string) => inside.has(parseReference(reference).source);
  const others = wiredLayers(body).filter(({ name }) => !inside.has(name));
  const fed = [...new Set(members.flatMap(({ inputs }) => inputs).filter((input) => !isInside(input)))];
  const given = [
    ...new Set([...others.flatMap(({ inputs }) => inputs), ...outputsOf(body)].filter(isInside)),
  ];
  // A block sees only its own args and the model's, so those of the block around it are handed on.
  const handed =
    block === undefined ? [] : argsRead(members).filter((arg) => own(body.args, arg) !== undefined);
  const handing = (value: (arg: string) => unknown) =>
    handed.length > 0 ? Object.fromEntries(handed.map((arg) => [arg, value(arg)])) : undefined;

  const name = freeName(type.toLowerCase(), namesOf({ layers: others }));
  const use = withKey(
    { name, type, inputs: fed, position: members[0]?.position, ...(keepsWeights && { origin: "" }) },
    "config",
    handing((arg) => `$${arg}`),
  );
  const follow = (reference: string) => [
    isInside(reference) ? formatReference(name, given.indexOf(reference)) : reference,
  ];
  const rewired = redirect(body, follow, (layers) =>
    layers.flatMap((layer) =>
      layer.name === members.at(-1)?.name ? [use] : inside.has(layer.name) ? [] : [layer],
    ),
  );
  const grouped = closeRows(withOutputs(rewired, outputsOf(body).flatMap(follow)), members.slice(1));
  const definition = withKey(
    definitionOf(members, fed, given),
    "args",
    handing((arg) => own(body.args, arg)),
  );
  const whole = withEntry(
    within(graph, block, () => grouped),
    "blocks",
    type,
    definition,
  );
  return withNamesFollowing(graph, whole, block, (parts) =>
    inside.has(parts[0] ?? "") ? [name, ...parts] : parts,
  );
}

function copiesOf(graph: Graph, block: string | undefined, { repeat }: Layer): number | undefined {
  const isHidden = (arg: string) => block !== undefined && own(bodyOf(graph, block).args, arg) !== undefined;
  return calculate(
    String(substitute(repeat ?? 1, (arg) => (isHidden(arg) ? undefined : own(graph.args, arg)))),
  );
}

/** Returns why this use of a block cannot become its layers, or null if it can. */
export function ungroupFault(graph: Graph, block: string | undefined, layer: Layer): string | null {
  const [body, inner] = [bodyOf(graph, block), bodyOf(graph, typeOf(graph, layer))];
  const [partner] = partnersOf(body, layer);
  if (partner)
    return `\`${layer.name}\` shares its weights with \`${partner.name}\`. Give each its own first.`;
  const copies = copiesOf(graph, block, layer) ?? 0;
  if (copies < 1 || copies > MAX_COPIES) return `Set its Repeat to a number from 1 to ${MAX_COPIES} first.`;
  const outer = argsRead(inner.layers).flatMap((arg) => {
    if (own(inner.args, arg) === undefined) return arg;
    return own(layer.config, arg) === undefined ? argsIn(own(inner.args, arg)) : [];
  });
  const hidden = outer.find((arg) => block !== undefined && own(body.args, arg) !== undefined);
  return hidden
    ? `Its layers read the model’s \`$${hidden}\`, which \`${block}\` hides. Rename one first.`
    : null;
}

/** Returns a layer that owns the names which a use of its block gave to the parameters under `prefix`. */
function withParameterNames(layer: WiredLayer, use: Layer, prefix: string): WiredLayer {
  return Object.entries(isRecord(use.param_names) ? use.param_names : {})
    .filter(([key]) => key.startsWith(prefix))
    .reduce((named, [key, name]) => withEntry(named, "param_names", key.slice(prefix.length), name), layer);
}

/** Returns one copy of a block's layers under free names, those names, and the references that it gives. */
function unfold(
  graph: Graph,
  inner: Graph,
  use: Layer,
  copy: number | undefined,
  fed: string[],
  taken: Set<string>,
  keepsWeights: boolean,
) {
  const ports = portsOf(inner).map(({ name }) => name);
  const members = wiredLayers(inner).filter(({ type }) => type !== "Input");
  const names = new Map<string, string>();
  for (const { name } of members) {
    names.set(name, freeName(name, taken));
    taken.add(names.get(name) as string);
  }
  function follow(reference: string): string[] {
    const { source, output } = parseReference(reference);
    const port = ports.indexOf(source);
    return port < 0 ? [formatReference(names.get(source) ?? source, output)] : fed.slice(port, port + 1);
  }
  const args = { ...inner.args, ...use.config };
  const layers = members.map((member) => {
    const named = withParameterNames(member, use, `${joinPath(joinPath("", copy), member.name)}.`);
    const layer = substituteIn(named, (arg) => own(args, arg));
    const moved = {
      ...layer,
      ...(use.frozen === true && { frozen: true }),
      ...inheritedLora(graph, layer, use),
      name: names.get(layer.name) as string,
      inputs: layer.inputs.flatMap(follow),
    };
    const isKept = keepsWeights || "origin" in use || "origin" in member;
    const origin = isKept ? joinPath(joinPath(originOf(use), copy), originOf(member)) : moved.name;
    return withKey(withOrigin(moved, origin), "share", names.get(String(layer.share)) ?? layer.share);
  });
  return { layers, names, given: outputsOf(inner).flatMap(follow) };
}

export function ungroup(graph: Graph, block: string | undefined, name: string, keepsWeights = false): Graph {
  const body = bodyOf(graph, block);
  const use = findLayer(body, name) as Layer;
  const type = typeOf(graph, use);
  const [x, top] = positionOf(use);
  const [taken, added] = [namesOf(body), [] as WiredLayer[]];
  const copies: Map<string, string>[] = [];
  let [given, y] = [inputsOf(body, use), top];
  for (let copy = 0; copy < (copiesOf(graph, block, use) ?? 1); copy += 1) {
    const unfolded = unfold(
      graph,
      bodyOf(graph, type),
      use,
      use.repeat == null ? undefined : copy,
      given,
      taken,
      keepsWeights,
    );
    copies.push(unfolded.names);
    added.push(...movedTo(unfolded.layers, [x, y]));
    given = unfolded.given;
    y += boundsOf(unfolded.layers).height - NODE.height + ROW;
  }
  function follow(reference: string): string[] {
    const { source, output } = parseReference(reference);
    return source === name ? given.slice(output, output + 1) : [reference];
  }
  const rewired = redirect(
    movedDown(body, (row) => row > top, y - top - ROW),
    follow,
    (layers) => layers.flatMap((layer) => (layer.name === name ? added : [layer])),
  );
  const whole = within(graph, block, () => withOutputs(rewired, outputsOf(body).flatMap(follow)));
  const ungrouped = withNamesFollowing(graph, whole, block, (parts) => {
    if (parts[0] !== name) return parts;
    const [copy, member = "", ...rest] = use.repeat == null ? ["0", ...parts.slice(1)] : parts.slice(1);
    return [copies[Number(copy)]?.get(member) ?? member, ...rest];
  });
  return usesOf(ungrouped, type) > 0 || use.type !== type
    ? ungrouped
    : withEntry(ungrouped, "blocks", type, undefined);
}

/** Returns how many layers, in the model and in its blocks, are of this type. */
export function usesOf(graph: Graph, type: string): number {
  const layers = [graph, ...blocksOf(graph).map(([, body]) => body)].flatMap((body) => body.layers);
  const byArg = new Set(usesIn(graph).flatMap((use) => (use.type === type ? use.layer : [])));
  return layers.filter((layer) => typeOf(graph, layer) === type || byArg.has(layer)).length;
}

export function renameBlock(graph: Graph, type: string, to: string): Graph {
  // Any arg may name the block, and so may a use of a block that sets one.
  const follow = (args: Graph["args"] | null) =>
    args ? mapValues(args, (value) => (value === type ? to : value)) : undefined;
  const retyped = everywhere(graph, (layer) => {
    const typed = layer.type === type ? { ...layer, type: to } : layer;
    return findBlock(graph, typeOf(graph, layer)) ? withKey(typed, "config", follow(layer.config)) : typed;
  });
  const renamed = blocksOf(retyped).reduce(
    (whole, [each, body]) => withEntry(whole, "blocks", each, withKey(body, "args", follow(body.args))),
    withKey(retyped, "args", follow(graph.args)),
  );
  return { ...renamed, blocks: renamedKey(renamed.blocks ?? {}, type, to) };
}
