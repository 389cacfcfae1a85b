/** Converts rows for a prediction between what a person types and what the API takes. */

import type { Signature } from "../api/types";
import { isRecord } from "../document/graph";
import { withPoint } from "../document/numbers";

export type Input = NonNullable<Signature["inputs"]>[number];

/** Holds text as it is typed, or the bytes of an image or a sound. */
export type Typed = string | { base64: string };
export type TypedRow = Record<string, Typed | undefined>;

export function isImage(value: unknown): value is { base64: string } {
  return isRecord(value) && typeof value.base64 === "string";
}

/** Returns an image's data URL. Browsers tell the format from the bytes, whatever type is given. */
export function imageAddress({ base64 }: { base64: string }): string {
  return `data:image/png;base64,${base64}`;
}

export function readFile(file: Blob): Promise<{ base64: string }> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ base64: String(reader.result).replace(/^.*;base64,/, "") });
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

/** Returns the address of a row's first image. */
export function firstImage(row: Record<string, unknown> | undefined, inputs: Input[]): string | undefined {
  const cell = row?.[inputs.find(({ type }) => type === "image")?.column ?? ""];
  return isImage(cell) ? imageAddress(cell) : undefined;
}

export function typedOf(value: unknown): Typed {
  if (isImage(value)) return value;
  return Array.isArray(value) ? value.flat(Number.POSITIVE_INFINITY).join(", ") : String(value ?? "");
}

function folded(values: unknown[], [size = 0, ...inner]: number[]): unknown[] {
  if (inner.length === 0) return values;
  const step = values.length / size;
  return Array.from({ length: size }, (_, index) =>
    folded(values.slice(index * step, (index + 1) * step), inner),
  );
}

/**
 * Returns typed numbers as nested lists. Words, or the wrong count, are sent as they are for the server to
 * refuse by name.
 */
function arrayOf(text: string, shape: number[]): unknown {
  const count = shape.reduce((a, b) => a * b, 1);
  // Commas between digits are decimal only where that gives the right count.
  const spaced = text
    .split(/,?[\s;[\]]+/)
    .filter(Boolean)
    .map(withPoint);
  const words = spaced.length === count ? spaced : text.split(/[\s,;[\]]+/).filter(Boolean);
  const values = words.map((word) => (Number.isFinite(Number(word)) ? Number(word) : word));
  return values.length === count ? folded(values, shape) : values;
}

export function rowOf(typed: TypedRow, inputs: Input[]): Record<string, unknown> {
  const cells = inputs.map(({ column, type, shape }) => {
    const value = typed[column];
    if (value && type === "number") return [column, withPoint(String(value))];
    return [column, !value ? null : type === "array" && shape ? arrayOf(String(value), shape) : value];
  });
  return Object.fromEntries(cells);
}

/** Returns what a model's files are called, if it takes nothing but images or nothing but sounds. */
export function mediumOf({ inputs }: Signature): "image" | "sound" | undefined {
  if (inputs?.every(({ type }) => type === "audio")) return "sound";
  return inputs?.every(({ type }) => type === "image") ? "image" : undefined;
}
