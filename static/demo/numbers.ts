import { Fault, folded, isMissing, quoted, textReader } from "./cells";
import type { DecimalMark, Input } from "./description";
import type { Warn } from "./warnings";

const MAX_NUMBER = 3.4028234663852886e38;
/** So many cells must show the other decimal mark before it is taken for the doubtful ones too. */
const MIN_EVIDENCE = 5;
const SPACES = " '\u2019\u00a0\u202f";
const MARKS = [".", ","] as const;

function pattern(mark: DecimalMark, grouping: DecimalMark): RegExp {
  const indian = grouping === "," ? String.raw`|[1-9]\d?(,\d\d)+,\d{3}` : "";
  const whole = String.raw`\d+|[1-9]\d{0,2}([${grouping}${SPACES}]\d{3})+${indian}`;
  return new RegExp(String.raw`^((${whole})([${mark}]\d*)?|[${mark}]\d+)(e[-+]?\d+)?$`, "i");
}

const NUMBER = { ".": pattern(".", ","), ",": pattern(",", ".") };
const QUANTITY = new RegExp(
  String.raw`^(\(|[-+−]?)([^-−\d.,( ]*) ?([-−]?)([\d.,](?:[\d.,${SPACES}]{0,60}[\d.])?(?:[eE][-+]?\d+)?)\s?([^\d)]*)(\)?)$`,
);
const CURRENCY = /^(\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR)$/u;

/** Returns a cell's unit, and its value with each decimal mark that it can be read with. */
function parse(written: string) {
  const text = written.replace(/[\uff01-\uff5e]/g, (wide) => wide.normalize("NFKC"));
  const [, before = "", currency, inside, digits = "", suffix, after] = QUANTITY.exec(text) ?? [];
  const signs = before + inside + after;
  const unit = currency || suffix || "";
  const readings = new Map<DecimalMark, number>();
  if (!["", "+", "-", "−", "()"].includes(signs) || (currency && suffix)) return { unit, readings };
  for (const mark of MARKS.filter((each) => NUMBER[each].test(digits))) {
    const size = Number(digits.replace(mark === "." ? /[^\d.eE+-]/g : /[^\d,eE+-]/g, "").replace(",", "."));
    readings.set(mark, (signs === "" || signs === "+" ? size : -size) / (unit === "%" ? 100 : 1));
  }
  return { unit, readings };
}

export const isNumber = (text: string) => /^-?[\d.,]+(e[-+]?\d+)?$/i.test(text);

type Evidence = Record<DecimalMark, number>;

/** Counts the cells that can be read with only one decimal mark. */
export function evidenceIn(cells: readonly unknown[]): Evidence {
  const counts = { ".": 0, ",": 0 };
  for (const cell of cells) {
    if (typeof cell !== "string" || !/[.,]/.test(cell)) continue;
    const [only, other] = parse(cell.trim()).readings.keys();
    if (only && !other) counts[only]++;
  }
  return counts;
}

const marksIn = (evidence: Evidence) => MARKS.filter((mark) => evidence[mark]);

/** Returns each column's mark for a cell such as 1,234, or null if in doubt, by the server's rules. */
export function decimalMarks(inputs: Input[], columns: unknown[][], hasSemicolons: boolean) {
  const cells = inputs.map(({ kind }, place) => (kind === "number" && columns[place]) || []);
  const evidence = cells.map(evidenceIn);
  const all = { ".": 0, ",": 0 };
  for (const own of evidence) for (const mark of MARKS) all[mark] += own[mark];
  const found = inputs.map(({ decimal }, place) => ({
    usual: decimal,
    own: marksIn(evidence[place] as Evidence),
  }));
  const isOther = found.some(({ usual, own }) => usual && own.length && !own.includes(usual));
  const overall = marksIn(all);
  // Training's marks hold, unless the cells show that this input was written the other way.
  return found.map(({ usual, own }): DecimalMark | null => {
    const shown = !own.length && overall.length === 1 && (isOther || !usual) ? overall : own;
    if (usual && shown.includes(usual)) return usual;
    const [mark, other] = shown;
    if (!mark) return hasSemicolons && !overall.length && usual !== "," ? null : (usual ?? ".");
    return !other && (!usual || all[mark] >= MIN_EVIDENCE) ? mark : null;
  });
}

/** Returns a function that gives a cell's number, or NaN if it is missing. */
export function numberReader(input: Input, mark: DecimalMark | null, warn: Warn): (cell: unknown) => number {
  const textOf = textReader(input);
  const written = (text: string) => {
    if (isMissing(text)) return Number.NaN;
    const { unit, readings } = parse(text);
    const [value, other = value] = readings.values();
    if (value === undefined) throw new Fault(`must be a number such as 12.5, but it is ${quoted(text)}.`);
    if (unit && folded(unit) !== folded(input.unit ?? "") && (input.unit || !CURRENCY.test(unit))) {
      throw new Fault(
        `must be ${input.unit ? `in ${input.unit}` : "a plain number"}, but it is ${quoted(text)}.`,
      );
    }
    if (value === other) return value;
    if (!mark) throw new Fault(`is ${quoted(text)}, which could be ${value} or ${other}.`);
    const chosen = readings.get(mark) as number;
    if (!text.includes(mark))
      warn(input.name, "mark", `In “${input.name}”, ${quoted(text)} was read as ${chosen}.`);
    return chosen;
  };
  return (cell) => {
    const value =
      typeof cell === "number" || typeof cell === "boolean" ? Number(cell) : written(textOf(cell));
    if (Math.abs(value) > MAX_NUMBER) throw new Fault("is too large a number.");
    if (input.bounds && (value < input.bounds[0] || value > input.bounds[1])) {
      warn(
        input.name,
        "far",
        `“${input.name}” has ${value}, far from what the model was trained on. The answer may be unreliable.`,
      );
    }
    return value;
  };
}
