/** Lists the settings that can be searched, as the form and the canvas stand. */

import type { Dataset, JobOptions } from "../../api/types";
import { columnsOfType } from "../../data/columns";
import { blocksOf, findBlock, type Graph, isStandIn, own } from "../../document/graph";
import { termsOf } from "../../document/loss";
import { typeOf } from "../../document/scope";
import { choicesOf, type Schema, schemaOfValue } from "../../document/values";
import type { Kind } from "../../editor/catalogue";
import { COUNT } from "../../shell/SettingField";
import { taskView } from "../../tasks/registry";
import { augmentationSchema, preprocessSchema } from "../../training/form/preprocessing";
import type { Setup } from "../../training/setup";
import { ARGS, type Space } from "../space";

export interface Hyperparameter {
  /** Says what kind of setting it is, such as `lr` or `out_features`. */
  key: string;
  schema: Schema;
  value: unknown;
}

export type Hyperparameters = Map<string, Hyperparameter>;

type Settings = Record<string, unknown> | null | undefined;
type Variant = { type: string; config: Schema; tasks?: string[] };
type Role = Omit<Hyperparameter, "value">;

const SWITCH: Schema = { type: "boolean", default: true };

export function isSearchable(schema: Schema): boolean {
  const isNumber = ({ type }: Schema) => type === "number" || type === "integer";
  return choicesOf(schema) !== undefined || (schema.anyOf ?? [schema]).some(isNumber);
}

function propertiesOf(
  group: string,
  schema: Schema | undefined,
  values: Settings,
): [string, Hyperparameter][] {
  return Object.entries(schema?.properties ?? {})
    .filter(([, property]) => isSearchable(property))
    .map(([key, one]) => [`${group}.${key}`, { key, schema: one, value: values?.[key] ?? one.default }]);
}

/** Returns a group's settings. While the type itself is searched, one counts only if a type to try has it. */
function variantsOf(
  group: string,
  variants: Variant[],
  values: Settings,
  space: Space,
): [string, Hyperparameter][] {
  const searched = space[`${group}.type`];
  const tried = variants.filter(({ type }) =>
    (Array.isArray(searched) ? searched : [values?.type]).includes(type),
  );
  // The form's own type comes last, so that its defaults hold.
  const schemas = tried.toSorted((a, b) => Number(a.type === values?.type) - Number(b.type === values?.type));
  const schema = { properties: Object.assign({}, ...schemas.map(({ config }) => config.properties)) };
  const standalone = variants.filter(({ config }) => !config.required?.length).map(({ type }) => type);
  const type = { key: group, schema: { enum: standalone }, value: values?.type };
  return [[`${group}.type`, type], ...propertiesOf(group, schema, values)];
}

export function trainingHyperparameters(
  setup: Setup,
  options: JobOptions,
  dataset: Dataset | undefined,
  graph: Graph,
): Hyperparameters {
  const { data, early_stopping, augmentation, search } = setup;
  const space = search?.space ?? {};
  const plain = (path: string, schema: Schema, value: unknown): [string, Hyperparameter] => [
    path,
    { key: path, schema, value: value ?? schema.default },
  ];
  const losses: Variant[] = options.losses.filter(({ tasks }) => !data?.task || tasks.includes(data.task));
  const canAugment = dataset && columnsOfType(dataset, "image", "audio").length > 0;
  const hasWeights = losses.some(
    ({ type, config }) => config.properties?.weight && (setup.loss?.type ?? type) === type,
  );
  const preprocessing = graph.layers.flatMap(({ type, name }) =>
    type === "Input" && dataset && data
      ? propertiesOf(
          `data.preprocess.${name}`,
          preprocessSchema({ dataset, data }, name),
          data.preprocess?.[name],
        )
      : [],
  );
  return new Map([
    plain("epochs", { ...COUNT, default: 10 }, setup.epochs),
    plain("batch_size", { ...COUNT, default: 64 }, setup.batch_size),
    ...variantsOf("optimizer", options.optimizers, setup.optimizer ?? { type: "Adam" }, space),
    ...propertiesOf("clipping", options.clipping, setup.clipping),
    ...(data?.targets ? [] : variantsOf("loss", losses, setup.loss, space)),
    ...(hasWeights && !data?.targets
      ? [plain("loss.weight", { enum: [null, "balanced"] }, setup.loss?.weight)]
      : []),
    ...(termsOf(graph).length > 0
      ? [plain("loss_weight", { type: "number", minimum: 0, default: 1 }, setup.loss_weight)]
      : []),
    ...variantsOf("schedule", options.schedules, setup.schedule, space),
    ...(setup.averaging ? propertiesOf("averaging", options.averaging, setup.averaging) : []),
    ...(early_stopping ? propertiesOf("early_stopping", options.early_stopping, early_stopping) : []),
    ...(augmentation || canAugment
      ? propertiesOf(
          "augmentation",
          augmentationSchema(options.augmentation, dataset, augmentation),
          augmentation,
        )
      : []),
    ...(data && taskView(data.task).isTimed ? [plain("data.window", COUNT, data.window)] : []),
    ...preprocessing,
    plain("data.normalize", SWITCH, data?.normalize),
    plain("shuffle", SWITCH, setup.shuffle),
  ]);
}

/** Returns the types that could stand in a layer's place with no settings of their own. */
function standInsFor(kind: Kind | undefined, kinds: Kind[]): string[] {
  return kinds
    .filter(({ family, config }) => family === kind?.family && !config.required?.length)
    .map(({ type }) => type);
}

/**
 * Returns an arg's role. It declares no type, so it takes that of the first setting that reads it, through
 * blocks too.
 */
function roleOf(graph: Graph, bodies: Graph[], arg: string, kinds: Kind[], depth = 0): Role | undefined {
  const read = `$${arg}`;
  for (const layer of bodies.flatMap(({ layers }) => layers)) {
    const kind = () => kinds.find(({ type }) => type === typeOf(graph, layer));
    if (layer.type === read) return { key: "type", schema: { enum: standInsFor(kind(), kinds) } };
    if (layer.repeat === read) return { key: "repeat", schema: COUNT };
    const key = Object.keys(layer.config ?? {}).find((one) => layer.config?.[one] === read);
    if (key === undefined) continue;
    const block = findBlock(graph, typeOf(graph, layer));
    const schema = own(kind()?.config.properties, key);
    // The depth ends the walk in a document whose blocks hold each other.
    const role = block
      ? depth < 8 && roleOf(graph, [block], key, kinds, depth + 1)
      : schema && { key, schema };
    if (role) return role;
  }
  return undefined;
}

function schemaOfUnread(value: unknown): Schema | undefined {
  if (typeof value === "number") return { type: Number.isInteger(value) ? "integer" : "number" };
  return schemaOfValue(value);
}

export function argHyperparameters(graph: Graph, values: Settings, kinds: Kind[]): Hyperparameters {
  const hyperparameters: Hyperparameters = new Map();
  for (const [arg, usual] of Object.entries(graph.args ?? {})) {
    const seeing = blocksOf(graph).flatMap(([, body]) => (own(body.args, arg) === undefined ? [body] : []));
    const role = roleOf(graph, [graph, ...seeing], arg, kinds);
    const schema = role?.schema ?? schemaOfUnread(usual);
    if (schema && !isStandIn(graph, arg))
      hyperparameters.set(ARGS + arg, {
        key: role?.key ?? arg,
        schema,
        value: own(values ?? {}, arg) ?? usual,
      });
  }
  return hyperparameters;
}
