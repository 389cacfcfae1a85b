/** Defines the settings for preparing one Input, which depend on the columns that feed it. */

import type { Dataset } from "../../api/types";
import { columnsOfType, listed } from "../../data/columns";
import { columnNames } from "../../data/describe";
import type { Schema } from "../../document/values";
import { COUNT } from "../../shell/SettingField";
import { taskView } from "../../tasks/registry";
import type { DataProps } from "./data";

function oneOrSeveral(one: Schema): Schema {
  return { anyOf: [one, { type: "array", items: one }] };
}

const SIDES = oneOrSeveral(COUNT);

const SCALING = {
  mean: { ...oneOrSeveral({ type: "number" }), description: "One, or one for each channel or column." },
  std: { ...oneOrSeveral({ type: "number", exclusiveMinimum: 0 }), title: "Deviation" },
};
const FOR_IMAGES = {
  resize: { ...SIDES, description: "The short side, or height × width." },
  crop: { ...SIDES, description: "From the centre." },
  interpolation: { enum: ["nearest", "bilinear", "bicubic", "lanczos", "box"] },
};
const FOR_SOUNDS = {
  sample_rate: { type: "integer", minimum: 1000, description: "In Hz. Every clip is brought to it." },
  bands: { type: "integer", minimum: 8, maximum: 256, title: "Mel bands" },
  seconds: { type: "number", minimum: 0.1, maximum: 60, description: "The window that is heard at once." },
};
const FOR_TEXT = {
  tokenizer: { enum: ["subwords", "words", "characters"] },
  length: { ...COUNT, description: "In tokens; a longer text is cut." },
};

const FOR_WRITING = {
  tokenizer: { enum: ["characters", "subwords"] },
  length: { ...COUNT, description: "How many tokens it reads to predict the next." },
};

export function preprocessSchema({ dataset, data }: DataProps, input: string): Schema {
  const isProse = dataset.columns.some(({ name, prose }) => prose && name === data.target);
  if (data.task ? taskView(data.task).continuesText : isProse) return { properties: FOR_WRITING };
  const fed = data.inputs ? listed(data.inputs[input]) : columnNames(dataset);
  const has = (...types: string[]) =>
    columnsOfType(dataset, ...types).some((name) => fed.includes(name) && name !== data.target);
  if (has("audio")) return { properties: FOR_SOUNDS };
  return {
    properties: { ...SCALING, ...(has("image") && FOR_IMAGES), ...(has("text", "category") && FOR_TEXT) },
  };
}

const FOR_SOUNDS_ALONE = ["time_mask", "band_mask", "noise"];

/** Returns the settings of augmentation that apply to the dataset, and any others that are set. */
export function augmentationSchema(
  all: Schema,
  dataset: Dataset | undefined,
  values: Record<string, unknown> | null | undefined,
): Schema {
  const hasSounds = !!dataset && columnsOfType(dataset, "audio").length > 0;
  const applies = ([key, { default: usual }]: [string, Schema]) =>
    key === "shift" || FOR_SOUNDS_ALONE.includes(key) === hasSounds || (values?.[key] ?? usual) !== usual;
  return { ...all, properties: Object.fromEntries(Object.entries(all.properties ?? {}).filter(applies)) };
}
