/** Defines the settings for preparing one Input, which depend on the columns that feed it. */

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
  return {
    properties: { ...SCALING, ...(has("image") && FOR_IMAGES), ...(has("text", "category") && FOR_TEXT) },
  };
}
