/** Holds the editor's actions on blocks and args. */

import { notifications } from "@mantine/notifications";
import { argFault, removeArgFault, renameArgFault } from "../../document/args";
import { groupFault, ungroupFault } from "../../document/blocks";
import type { Edit } from "../../document/edits";
import { findBlock, findLayer, freeName, type Layer, own, spellingFault } from "../../document/graph";
import { joinPath, parentOf, typeOf } from "../../document/scope";
import { formatValue } from "../../document/values";
import { counted } from "../../shell/format";
import { Message } from "../../shell/Message";
import { copyMark } from "../../sweeps/form/marking";
import { hasWeights } from "../../training/setup";
import { askName } from "../askName";
import { focusCanvas, reveal } from "../canvas/view";
import { openDesign, type Workspace } from "../workspace";
import { focusField } from "./moving";

function refuse(title: string, reason: string): void {
  notifications.show({
    title,
    message: <Message text={reason} />,
    color: "yellow",
    withBorder: true,
    autoClose: 8000,
    closeButtonProps: { "aria-label": "Close" },
  });
}

export function isBlock({ session }: Workspace, layer: Layer | undefined): boolean {
  return layer !== undefined && findBlock(session.graph, typeOf(session.graph, layer)) !== undefined;
}

export function openBlock(workspace: Workspace, name: string): void {
  const { body, path } = workspace.session.scope;
  if (!isBlock(workspace, findLayer(body, name))) return;
  openDesign(workspace, joinPath(path, name));
  focusCanvas();
}

export function leaveBlock(workspace: Workspace): void {
  const step = workspace.session.scope.steps.at(-1);
  if (!step) return;
  openDesign(workspace, parentOf(step));
  workspace.session.select([step.layer.name]);
}

export function blockNameFault({ kinds, session }: Workspace, name: string): string | null {
  const isTaken =
    kinds.all.some(({ type }) => type === name) || own(session.graph.blocks, name) !== undefined;
  return spellingFault(name) ?? (isTaken ? `A layer type or a block is already called ${name}.` : null);
}

/** Groups the selection into a block. `then` gets the name of the layer that uses it. */
export function groupSelection(workspace: Workspace, then?: (name: string) => void): void {
  const { session } = workspace;
  const names = session.selected.filter(({ type }) => type !== "Input").map(({ name }) => name);
  const fault = groupFault(session.scope.body, names);
  if (fault) {
    refuse("These layers cannot be grouped", fault);
    return;
  }
  askName({
    title: `Group ${counted(names.length, "layer")} into a block`,
    label: "Block name",
    description: "It joins the palette, so you can use it again.",
    verb: "Group",
    suggested: freeName("Block1", new Set(Object.keys(session.graph.blocks ?? {}))),
    faultOf: (name) => blockNameFault(workspace, name),
    act(type) {
      const others = session.scope.body.layers.filter(({ name }) => !names.includes(name));
      session.edit({ kind: "group", names, type, keepsWeights: hasWeights(session.model) });
      const use = session.scope.body.layers.find(({ name }) => !findLayer({ layers: others }, name)) as Layer;
      session.select([use.name]);
      reveal(workspace, use.name);
      then?.(use.name);
    },
  });
}

export function ungroupSelection({ session }: Workspace): void {
  const [layer] = session.selected;
  if (!layer) return;
  const fault = ungroupFault(session.graph, session.scope.block, layer);
  if (fault) refuse("This block cannot be ungrouped", fault);
  else
    session.select(
      session.edit({ kind: "ungroup", name: layer.name, keepsWeights: hasWeights(session.model) }),
    );
}

/** Repeats the selection. Several layers become a block first. */
export function repeatSelection(workspace: Workspace): void {
  const { session } = workspace;
  const [layer, ...others] = session.selected;
  const twice = (name: string) => session.edit({ kind: "setRepeat", name, value: 2 });
  if (others.length > 0) {
    groupSelection(workspace, twice);
  } else if (layer) {
    if (layer.repeat == null) twice(layer.name);
    focusField(workspace, "repeat");
  }
}

/** Gives a value a name in the open scope. `use` is the edit that makes a setting read it. */
export function makeArg(
  { session }: Workspace,
  wanted: string,
  value: unknown,
  use?: (read: string) => Edit,
): void {
  const faultOf = (name: string) => argFault(session.graph, session.scope.block, name);
  const { block } = session.scope;
  askName({
    title: use ? `Turn ${formatValue(value)} into an argument` : "Add an argument",
    label: "Argument name",
    description: block
      ? `Each use of ${block} can give it another value.`
      : "Any setting in the model can read it.",
    verb: "Add",
    suggested: freeName(wanted, { has: (name) => /^\w+$/.test(name) && faultOf(name) !== null }),
    faultOf,
    act: (key) => session.edit([{ kind: "setArg", key, value }, ...(use ? [use(`$${key}`)] : [])]),
  });
}

export function removeArg({ session }: Workspace, key: string): void {
  const fault = removeArgFault(session.graph, session.scope.block, key);
  if (fault) refuse(`$${key} has no one value to write out`, fault);
  else session.edit({ kind: "removeArg", key });
}

export function renameArg(workspace: Workspace, key: string): void {
  const { session } = workspace;
  askName({
    title: `Rename $${key}`,
    label: "Argument name",
    verb: "Rename",
    suggested: key,
    faultOf: (name) => (name === key ? null : renameArgFault(session.graph, session.scope.block, key, name)),
    act(to) {
      session.edit({ kind: "renameArg", key, to });
      if (!session.scope.block) copyMark(workspace, key, to);
    },
  });
}
