import type { Input } from "./description";
import type { Warn } from "./warnings";

/** A cell that the model cannot take. `fault` goes on from the cell's place. */
export class CellError extends Error {
  constructor(
    readonly column: string,
    readonly row: number,
    readonly fault: string,
  ) {
    super(`In rows[${row}], “${column}” ${fault}`);
  }
}

/** Thrown by what reads a single cell, which does not know its place. */
export class Fault extends Error {}

const MISSING_MARKS = new Set(",na,n/a,#n/a,nan,null,none,nil,-,--,–,—,?,.".split(","));

export const isMissing = (text: string) => MISSING_MARKS.has(text.toLowerCase());

/** In a text, only these spellings stand for a missing value. */
const MISSING_TEXTS = new Set(["NA", "N/A", "n/a", "#N/A", "NaN"]);

/** The server's spaces, which are not quite those of `trim`. */
const SPACE = String.raw`[\p{White_Space}\x1c-\x1f]`;
const PADDING = new RegExp(`^${SPACE}+|(?<!${SPACE})${SPACE}+$`, "gu");

export const clean = (text: string) => text.replace(PADDING, "").replaceAll("\u00a0", " ").normalize("NFC");

export const folded = (text: string) => text.toUpperCase().toLowerCase();

export const quoted = (text: string) => `“${text.length > 60 ? `${text.slice(0, 60)}…` : text}”`;

/** Returns what all spellings of one class share, as the server's `class_key` does. */
function classKey(label: string): string {
  const key = folded(label.normalize("NFKC")).trim().replace(/\s+/g, " ");
  return /^(-?\d+)[.,]00?$/.exec(key)?.[1] ?? (/^\.*$/.test(key) ? key : key.replace(/\.$/, ""));
}

/** Returns a function that finds a label among these, as it is written or else in any spelling. */
function finder(entries: (readonly [string, string])[]): (label: string) => string | undefined {
  const exact = new Map(entries);
  const loose = new Map(entries.map(([label, meant]) => [classKey(label), meant]));
  return (label) => exact.get(label) ?? loose.get(classKey(label));
}

/** Returns a function that gives a cell's text, which is empty if training took such a cell as missing. */
export function textReader(input: Input): (cell: unknown) => string {
  const gaps = new Set(input.gaps.map(classKey));
  return (cell) => {
    if (cell === null || cell === undefined || Number.isNaN(cell)) return "";
    if (typeof cell === "object") throw new Fault("must be a string, a number or null.");
    const text = clean(String(cell));
    return gaps.size && gaps.has(classKey(text)) ? "" : text;
  };
}

/** Returns a function that gives the cell of a text column, or "" if it is missing. */
export function proseReader(input: Input): (cell: unknown) => string {
  const textOf = textReader(input);
  return (cell) => {
    const text = textOf(cell);
    return MISSING_TEXTS.has(text) ? "" : text;
  };
}

/** Returns a function that gives a cell's category as training spelt it, or "" for any other value. */
export function categoryReader(input: Input, warn: Warn): (cell: unknown) => string {
  const textOf = textReader(input);
  const renamed = finder([...input.renames.map(([, meant]) => [meant, meant] as const), ...input.renames]);
  const known = finder((input.categories ?? []).map((label) => [label, label]));
  return (cell) => {
    const written = textOf(cell);
    const label = renamed(written) ?? written;
    const found = label && known(label);
    if (!found && !isMissing(label)) {
      warn(
        input.name,
        "unseen",
        `Training never saw ${quoted(label)} in “${input.name}”, so that counts as missing.`,
      );
    }
    return found ?? "";
  };
}
