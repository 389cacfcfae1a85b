/** The description in `model.js`, as `app/exporting/web_demo.py` writes it. */
export interface Description {
  name: string;
  /** The scripts that hold the ONNX file, in order. */
  parts: string[];
  inputs: Input[];
  outputs: Output[];
  tokenizers: Record<string, TokenizerFile>;
  /** Whether a cell that cannot be read counts as missing, as it did in training. */
  skips_invalid: boolean;
  max_pixels: number;
}

/** What the demo itself reads of a `tokenizer.json`. */
export interface TokenizerFile {
  model: { unk_token?: string };
  truncation: { max_length: number } | null;
  padding: { pad_id: number };
}

export type DecimalMark = "." | ",";

/** A column, with how training's cells were read. */
export interface Input {
  name: string;
  kind: "number" | "category" | "date" | "text" | "image";
  /** The inputs of the ONNX file that take a text's ids. */
  feeds?: [input: string, tokenizer: string][];
  categories?: string[];
  gaps: string[];
  renames: [written: string, meant: string][];
  decimal: DecimalMark | null;
  unit: string | null;
  /** Whether the model reads a date's time of day. */
  has_time?: boolean;
  range?: [least: number, most: number];
  /** The network draws in or ignores a number that lies beyond these. */
  bounds?: [low: number, high: number];
}

export interface Output {
  name: string;
  /** The field of the prediction that the output gives. */
  field: string;
  head: string | null;
  columns: string[];
  units: (string | null)[];
  classes?: string[];
  /** The input that boxes or a mask refer to. */
  image?: string;
  /** The grey level or the colour that a mask has for each class. */
  levels?: (number | number[])[];
}

export interface Box {
  label: string;
  score: number;
  box: [left: number, top: number, right: number, bottom: number];
}

export interface Mask {
  width: number;
  height: number;
  classes: string[];
  /** Each pixel's place in `classes`, row by row. */
  data: Uint16Array;
}

/** One head's prediction, with the fields that the server gives. */
export interface Prediction {
  label?: string;
  labels?: string[];
  probabilities?: Record<string, number>;
  value?: number | number[];
  low?: number | number[];
  high?: number | number[];
  boxes?: Box[];
  mask?: Mask;
}

export type RowPrediction = Prediction | Record<string, Prediction>;

export interface Reply {
  predictions: RowPrediction[];
  warnings: string[];
}

/** The outputs that predict one target. Only a model of several has names for them. */
export interface Head extends Pick<Output, "columns" | "units" | "image"> {
  name: string | null;
  outputs: Output[];
  classes: string[];
}

export function headsOf(all: Output[]): Head[] {
  return [...new Set(all.map((each) => each.head))].map((name) => {
    const outputs = all.filter((each) => each.head === name);
    const { columns, units, classes = [], image } = outputs[0] as Output;
    return { name, outputs, columns, units, classes, image };
  });
}

/** Returns a head's part of a row's prediction. */
export const partOf = (row: RowPrediction, { name }: Head) =>
  (name === null ? row : (row as Record<string, Prediction>)[name]) as Prediction;
