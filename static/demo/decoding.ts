import type { InferenceSession, Tensor } from "onnxruntime-web/wasm";
import {
  type Box,
  type Head,
  headsOf,
  type Mask,
  type Output,
  type Prediction,
  type Reply,
} from "./description";

type Tensors = InferenceSession.ReturnType;

function maskOf({ classes = [], levels = [] }: Output, tensor: Tensor): Mask {
  const [, height = 0, width = 0, channels = 1] = tensor.dims;
  const keyAt = (values: ArrayLike<number>, start: number) => {
    let key = 0;
    for (let channel = 0; channel < channels; channel++)
      key = key * 256 + (values[start + channel] as number);
    return key;
  };
  const places = new Map(levels.map((level, place) => [keyAt([level].flat(), 0), place]));
  const pixels = tensor.data as Uint8Array;
  const data = new Uint16Array(height * width).map(
    (_, at) => places.get(keyAt(pixels, at * channels)) as number,
  );
  return { width, height, classes, data };
}

function boxesOf(outputs: Output[], tensors: Tensors): Box[] {
  const dataOf = (field: string) => tensors[outputs.find((each) => each.field === field)?.name ?? ""]?.data;
  const [corners, scores] = [dataOf("boxes"), dataOf("scores")] as [Float32Array, Float32Array];
  return (dataOf("labels") as string[]).map((label, place) => ({
    label,
    score: scores[place] as number,
    box: [...corners.subarray(4 * place, 4 * place + 4)] as Box["box"],
  }));
}

function fieldOf(output: Output, tensor: Tensor, row: number): unknown {
  const { field, classes = [] } = output;
  const data = tensor.data as Float64Array;
  if (field === "mask") return maskOf(output, tensor);
  if (tensor.dims.length === 1) return data[row];
  const width = tensor.size / (tensor.dims[0] as number);
  const values = Array.from(data.slice(row * width, (row + 1) * width));
  if (field === "labels") return classes.filter((_, place) => values[place]);
  if (field === "probabilities")
    return Object.fromEntries(classes.map((name, place) => [name, values[place]]));
  return values;
}

function predictionOf({ outputs }: Head, tensors: Tensors, row: number): Prediction {
  if (outputs.some(({ field }) => field === "boxes")) return { boxes: boxesOf(outputs, tensors) };
  return Object.fromEntries(
    outputs.map((each) => [each.field, fieldOf(each, tensors[each.name] as Tensor, row)]),
  );
}

/** Returns the predictions for the rows of one run, in the server's form. */
export function predictionsOf(outputs: Output[], tensors: Tensors, rows: number): Reply["predictions"] {
  const heads = headsOf(outputs);
  return Array.from({ length: rows }, (_, row) =>
    heads[0]?.name === null
      ? predictionOf(heads[0], tensors, row)
      : Object.fromEntries(heads.map((head) => [head.name, predictionOf(head, tensors, row)])),
  );
}
