/** Making a block of some layers, and layers of a block again. Neither changes what the network computes. */

import { everywhere, renamedKey } from "./args";
import { argsRead, calculate, mapValues, substitute, substituteIn } from "./expressions";
import {
  blocksOf,
  downstreamOf,
  findLayer,
  formatReference,
  freeName,
  type Graph,
  inputsOf,
  isRecord,
  type Layer,
  namesOf,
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
import { bodyOf, typeOf, within } from "./scope";
import { redirect, type WiredLayer, wiredLayers, withOutputs } from "./wiring";

const MOST_COPIES = 200;

/** The Inputs stay outside, where they feed the block. */
function membersOf(body: Graph, names: string[]): WiredLayer[] {
  return wiredLayers(body).filter(({ name, type }) => names.includes(name) && type !== "Input");
}

/** Why these layers cannot become a block, or null if they can. */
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
  return partner ? `\`${partner.name}\` shares weights with a selected layer. Select it too.` : null;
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

export function group(graph: Graph, block: string | undefined, names: string[], type: string): Graph {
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
    { name, type, inputs: fed, position: members[0]?.position },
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
  return withEntry(
    within(graph, block, () => grouped),
    "blocks",
    type,
    definition,
  );
}

function copiesOf(graph: Graph, block: string | undefined, { repeat }: Layer): number | undefined {
  const isHidden = (arg: string) => block !== undefined && own(bodyOf(graph, block).args, arg) !== undefined;
  return calculate(
    String(substitute(repeat ?? 1, (arg) => (isHidden(arg) ? undefined : own(graph.args, arg)))),
  );
}

/** Why this use of a block cannot become its layers, or null if it can. */
export function ungroupFault(graph: Graph, block: string | undefined, layer: Layer): string | null {
  const [body, inner] = [bodyOf(graph, block), bodyOf(graph, typeOf(graph, layer))];
  const [partner] = partnersOf(body, layer);
  if (partner)
    return `\`${layer.name}\` shares its weights with \`${partner.name}\`. Give each its own first.`;
  const copies = copiesOf(graph, block, layer) ?? 0;
  if (copies < 1 || copies > MOST_COPIES) return `Set its Repeat to a number from 1 to ${MOST_COPIES} first.`;
  const hidden = argsRead(inner.layers).find(
    (arg) => block !== undefined && own(inner.args, arg) === undefined && own(body.args, arg) !== undefined,
  );
  return hidden
    ? `Its layers read the model’s \`$${hidden}\`, which \`${block}\` hides. Rename one first.`
    : null;
}

/** The names that a use of a block gave to the parameters under `prefix`, as that layer's own. */
function withParameterNames(layer: WiredLayer, use: Layer, prefix: string): WiredLayer {
  return Object.entries(isRecord(use.param_names) ? use.param_names : {})
    .filter(([key]) => key.startsWith(prefix))
    .reduce((named, [key, name]) => withEntry(named, "param_names", key.slice(prefix.length), name), layer);
}

/** One copy of a block's layers under free names, and the references that it gives. */
function unfold(inner: Graph, use: Layer, copy: number, fed: string[], taken: Set<string>) {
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
    const named = withParameterNames(member, use, `${use.repeat == null ? "" : `${copy}.`}${member.name}.`);
    const layer = substituteIn(named, (arg) => own(args, arg));
    const moved = {
      ...layer,
      ...(use.frozen === true && { frozen: true }),
      name: names.get(layer.name) as string,
      inputs: layer.inputs.flatMap(follow),
    };
    return withKey(moved, "share", names.get(String(layer.share)) ?? layer.share);
  });
  return { layers, given: outputsOf(inner).flatMap(follow) };
}

export function ungroup(graph: Graph, block: string | undefined, name: string): Graph {
  const body = bodyOf(graph, block);
  const use = findLayer(body, name) as Layer;
  const type = typeOf(graph, use);
  const [x, top] = positionOf(use);
  const [taken, added] = [namesOf(body), [] as WiredLayer[]];
  let [given, y] = [inputsOf(body, use), top];
  for (let copy = 0; copy < (copiesOf(graph, block, use) ?? 1); copy += 1) {
    const unfolded = unfold(bodyOf(graph, type), use, copy, given, taken);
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
  const ungrouped = within(graph, block, () => withOutputs(rewired, outputsOf(body).flatMap(follow)));
  return usesOf(ungrouped, type) > 0 || use.type !== type
    ? ungrouped
    : withEntry(ungrouped, "blocks", type, undefined);
}

/** How many layers, in the model and in its blocks, are of this type. */
export function usesOf(graph: Graph, type: string): number {
  const layers = [graph, ...blocksOf(graph).map(([, body]) => body)].flatMap((body) => body.layers);
  return layers.filter((layer) => typeOf(graph, layer) === type).length;
}

export function renameBlock(graph: Graph, type: string, to: string): Graph {
  const renamed = everywhere(graph, (layer) => (layer.type === type ? { ...layer, type: to } : layer));
  const args = graph.args && mapValues(graph.args, (value) => (value === type ? to : value));
  return { ...withKey(renamed, "args", args), blocks: renamedKey(renamed.blocks ?? {}, type, to) };
}
