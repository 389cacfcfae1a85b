/** Marks a layer's setting on the canvas. A search sets only the model's args, so the setting comes to read one. */

import { everywhere } from "../../document/args";
import { applyEdit } from "../../document/edits";
import { blocksOf, freeName, type Graph, isStandIn, type Layer, own } from "../../document/graph";
import { isExpression } from "../../document/values";
import type { Kind } from "../../editor/catalogue";
import { type Setting, settingsOf } from "../../editor/inspector/settings";
import type { Workspace } from "../../editor/workspace";
import { titleOf } from "../../shell/format";
import { amend } from "../../training/setup";
import { ARGS } from "../space";
import { defaultDimension } from "./defaultDimensions";
import { argHyperparameters, isSearchable } from "./hyperparameters";

/** Describes a setting that can be marked. It has a `path` if it reads one of the model's args already. */
export interface Markable {
  title: string;
  path: string | undefined;
  mark: () => void;
}

function markArg({ session, kinds }: Workspace, arg: string): void {
  amend(session.model, ({ search, args }) => {
    const hyperparameter = argHyperparameters(session.graph, args, kinds.all).get(ARGS + arg);
    return (
      hyperparameter && {
        search: { ...search, space: { ...search?.space, [ARGS + arg]: defaultDimension(hyperparameter) } },
      }
    );
  });
}

export function markableArg(workspace: Workspace, arg: string): Markable {
  return { title: `$${arg}`, path: ARGS + arg, mark: () => markArg(workspace, arg) };
}

/** Keeps a renamed arg marked. So stays its old name, which an undo may bring back. */
export function copyMark({ session }: Workspace, arg: string, to: string): void {
  amend(session.model, ({ search }) => {
    const dimension = search?.space[ARGS + arg];
    return dimension && { search: { ...search, space: { ...search?.space, [ARGS + to]: dimension } } };
  });
}

/** Adds an arg whose name is free in every block too, where an arg of the block's own would hide it. */
function withNewArg(graph: Graph, wanted: string, value: unknown): [arg: string, graph: Graph] {
  const bodies = [graph, ...blocksOf(graph).map(([, body]) => body)];
  const has = (name: string) =>
    isStandIn(graph, name) || bodies.some(({ args }) => own(args, name) !== undefined);
  const arg = freeName(wanted.replace(/\W/g, "_").slice(0, 90), { has });
  return [arg, { ...graph, args: { ...graph.args, [arg]: value } }];
}

/** Returns a setting that can be marked. `rewrite` makes the document read the new arg. */
function markable(
  workspace: Workspace,
  { title, name, value }: { title: string; name: string; value: unknown },
  rewrite: (graph: Graph, read: string) => Graph,
): Markable | undefined {
  const { session } = workspace;
  if (![value].flat().some(isExpression)) {
    const mark = () => {
      const [arg, graph] = withNewArg(session.graph, name, value);
      session.edit({ kind: "replace", graph: rewrite(graph, `$${arg}`) });
      markArg(workspace, arg);
    };
    return { title, path: undefined, mark };
  }
  const [arg = "", ...others] = new Set(JSON.stringify(value).match(/(?<=\$)\w+/g));
  const { block, body } = session.scope;
  const isHidden = block !== undefined && own(body.args, arg) !== undefined;
  const isModels = own(session.graph.args, arg) !== undefined && !isStandIn(session.graph, arg) && !isHidden;
  return isModels && others.length === 0 ? { ...markableArg(workspace, arg), title } : undefined;
}

export function markableSetting(workspace: Workspace, layer: Layer, setting: Setting): Markable | undefined {
  const { key, schema, edit } = setting;
  const value = setting.value ?? schema.default;
  if (value == null || !isSearchable(schema) || layer.type === "Input") return undefined;
  return markable(workspace, { title: titleOf(key), name: `${layer.name}_${key}`, value }, (graph, read) =>
    applyEdit(graph, edit(read), workspace.session.scope.block),
  );
}

/**
 * Returns a layer's type as a setting to mark. Activations change together, so all that are like this one
 * follow the arg.
 */
export function markableType(
  workspace: Workspace,
  layer: Layer,
  kind: Kind | undefined,
): Markable | undefined {
  const hasSettings = ({ config }: Layer) => Object.keys(config ?? {}).length > 0;
  if (kind?.family !== "Activation" || hasSettings(layer)) return undefined;
  return markable(workspace, { title: "Activation", name: "activation", value: layer.type }, (graph, type) =>
    everywhere(graph, (one) => (one.type === layer.type && !hasSettings(one) ? { ...one, type } : one)),
  );
}

export function searchChoices(workspace: Workspace, layer: Layer) {
  const kind = workspace.kinds.of(layer);
  const settings = settingsOf(layer, kind).map((setting) => markableSetting(workspace, layer, setting));
  return [markableType(workspace, layer, kind), ...settings].flatMap((one) =>
    one ? [{ label: one.title, run: one.mark }] : [],
  );
}
