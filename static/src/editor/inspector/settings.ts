/** Lists the values of a layer that a person can set. */

import type { Edit } from "../../document/edits";
import { type Layer, own } from "../../document/graph";
import { formatValue, isExpression, type Schema } from "../../document/values";
import { titleOf } from "../../shell/format";
import { makeArg } from "../actions/grouping";
import { BLOCK_FAMILY, type Kind } from "../catalogue";
import type { Workspace } from "../workspace";

const REPEAT: Schema = {
  type: "integer",
  title: "Repeat",
  description: "How many copies to chain.",
  default: 1,
};

export interface Setting {
  key: string;
  schema: Schema;
  value: unknown;
  isRequired: boolean;
  edit: (value: unknown) => Edit;
}

/**
 * Returns a setting for each property of the layer's schema, for each stray key so that it can be cleared,
 * and for its repeat.
 */
export function settingsOf({ name, type, config, repeat }: Layer, kind: Kind | undefined): Setting[] {
  const { properties = {}, required = [] } = kind?.config ?? {};
  const stray: Schema = {
    type: "string",
    description: `${type} has no such setting. Clear it to remove it.`,
  };
  const settings = Object.keys({ ...properties, ...(kind && config) }).map(
    (key): Setting => ({
      key,
      schema: own(properties, key) ?? stray,
      value: own(config, key),
      isRequired: required.includes(key),
      edit: (value) => ({ kind: "configure", name, key, value }),
    }),
  );
  const repeats: Setting = {
    key: "repeat",
    schema: REPEAT,
    value: repeat ?? undefined,
    isRequired: false,
    edit: (value) => ({ kind: "setRepeat", name, value }),
  };
  return kind?.family === BLOCK_FAMILY || repeat != null ? [...settings, repeats] : settings;
}

/** Returns what turns a setting into an arg, unless it has no value or reads one already. */
export function extraction(
  workspace: Workspace,
  { key, schema, value, edit }: Setting,
): (() => void) | undefined {
  const held = value ?? schema.default;
  return held == null || [held].flat().some(isExpression)
    ? undefined
    : () => makeArg(workspace, key, held, edit);
}

export function argChoices(workspace: Workspace, layer: Layer) {
  return settingsOf(layer, workspace.kinds.of(layer)).flatMap((setting) => {
    const run = extraction(workspace, setting);
    return run
      ? [{ label: titleOf(setting.key), detail: formatValue(setting.value ?? setting.schema.default), run }]
      : [];
  });
}
