import { Tensor } from "onnxruntime-web/wasm";
import { CellError, categoryReader, clean, Fault, folded, proseReader, textReader } from "./cells";
import type { Description, Input } from "./description";
import { decimalMarks, numberReader } from "./numbers";
import type { Warn } from "./warnings";

/** The cells of each of the model's inputs, in their order. */
export type Columns = unknown[][];

/** Returns the place of each input among these names, which may be in any letter case, or else -1. */
export function placesOf(inputs: Input[], names: string[]): number[] {
  const exact = names.map(clean);
  const loose = exact.map(folded);
  return inputs.map(({ name }) => (exact.includes(name) ? exact.indexOf(name) : loose.indexOf(folded(name))));
}

export function listLacking(inputs: Input[], places: number[]): string {
  return inputs.flatMap(({ name }, place) => (places[place] === -1 ? `“${name}”` : [])).join(", ");
}

/** Returns the columns of rows that are objects. */
export function columnsOf(inputs: Input[], rows: readonly object[]): Columns {
  const columns = inputs.map((): unknown[] => []);
  for (const [number, row] of rows.entries()) {
    const cells = Object.values(row ?? {});
    const places = placesOf(inputs, Object.keys(row ?? {}));
    const lacking = listLacking(inputs, places);
    if (lacking) throw new Error(`rows[${number}] lacks ${lacking}. Give null for a missing value.`);
    for (const [column, place] of places.entries()) columns[column]?.push(cells[place]);
  }
  return columns;
}

/** Returns each column as the ONNX file takes it. Images and texts are encoded later, a few at a time. */
export function readColumns(
  model: Description,
  columns: Columns,
  hasSemicolons: boolean,
  warn: Warn,
): Columns {
  const marks = decimalMarks(model.inputs, columns, hasSemicolons);
  return model.inputs.map((input, place) => {
    const read = {
      number: () => numberReader(input, marks[place] ?? null, warn),
      category: () => categoryReader(input, warn),
      date: () => textReader(input),
      text: () => proseReader(input),
      image: () => (cell: unknown) => cell,
    }[input.kind]();
    return (columns[place] ?? []).map((cell, row) => {
      try {
        return read(cell);
      } catch (error) {
        if (!(error instanceof Fault)) throw error;
        if (!model.skips_invalid || input.kind !== "number")
          throw new CellError(input.name, row, error.message);
        warn(input.name, "invalid", `A cell was read as missing: “${input.name}” ${error.message}`);
        return Number.NaN;
      }
    });
  });
}

export function tensorOf(input: Input, cells: unknown[]): Tensor {
  return input.kind === "number"
    ? new Tensor("float64", cells as number[], [cells.length])
    : new Tensor("string", cells as string[], [cells.length]);
}
