import { isNumber } from "./numbers";

const SEPARATORS = [",", ";", "\t", "|"];
const MAX_TITLE_LINES = 20;

export interface Table {
  separator: string;
  header: string[];
  rows: string[][];
  /** The line of the file that each row starts on. */
  lines: number[];
}

/** Returns a file's text, which spreadsheets write in UTF-8, UTF-16 or the Windows code page. */
export function textOf(bytes: Uint8Array): string {
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return new TextDecoder("utf-16le").decode(bytes);
  if (bytes[0] === 0xfe && bytes[1] === 0xff) return new TextDecoder("utf-16be").decode(bytes);
  if (bytes.subarray(0, 1024).includes(0)) throw new Error("This is not a CSV file. Save the table as CSV.");
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    return new TextDecoder("windows-1252").decode(bytes);
  }
}

function* records(text: string, separator: string): Generator<{ cells: string[]; line: number }> {
  const cell = new RegExp(
    `(?: *"([^"]*(?:""[^"]*)*)" *|([^${separator}\\r\\n]*))([${separator}]|\\r\\n?|\\n|$)`,
    "y",
  );
  for (let line = 1; cell.lastIndex < text.length; line++) {
    const record = { cells: [] as string[], line };
    for (let isOpen = true; isOpen; ) {
      const [, inQuotes, plain = "", end] = cell.exec(text) as RegExpExecArray;
      record.cells.push(inQuotes?.replaceAll('""', '"') ?? plain);
      line += inQuotes?.match(/\r\n?|\n/g)?.length ?? 0;
      isOpen = end === separator;
    }
    if (record.cells.some((each) => each.trim())) yield record;
  }
}

/** Reads a table from the line, and with the separator, that give the most of the wanted columns. */
export function parseCsv(text: string, countWanted: (header: string[]) => number): Table {
  let best = { separator: ",", start: 0, count: 0, isSingle: false };
  for (const separator of SEPARATORS) {
    for (const { cells, line } of records(text, separator)) {
      const count = countWanted(cells);
      if (count > best.count) best = { separator, start: line, count, isSingle: cells.length === 1 };
      if (line > MAX_TITLE_LINES) break;
    }
  }
  const { separator, start, count, isSingle } = best;
  // In a file of one column, a comma is part of a text.
  const between = isSingle ? "\0" : separator;
  const [first, ...rest] = [...records(text, between)].filter(({ line }) => line >= start);
  if (!first || !rest.length) throw new Error("The file needs a line of column names, and rows below it.");
  const width = first.cells.length;
  // Without the columns, it is better to say that they are missing.
  for (const { cells, line } of count ? rest : []) {
    if (cells.length < width || cells.slice(width).some((each) => each.trim())) {
      throw new Error(`Line ${line} has ${cells.length} cells, but there are ${width} columns.`);
    }
    cells.length = width;
  }
  return {
    separator,
    header: first.cells,
    rows: rest.map((each) => each.cells),
    lines: rest.map((each) => each.line),
  };
}

/** Returns a cell with an apostrophe before whatever a spreadsheet would run as a formula. */
export const withoutFormulas = (text: string) =>
  isNumber(text) ? text : text.replace(/(^|[;\t\r\n])(?=[\s"]*[-=+@－＝＋＠])/g, "$1'");

export function csvLine(cells: string[], separator: string): string {
  const written = (text: string) =>
    /["\r\n]/.test(text) || text.includes(separator) ? `"${text.replaceAll('"', '""')}"` : text;
  return `${cells.map(written).join(separator)}\r\n`;
}
