/** Parses and formats config values as a person types and reads them: `3`, `3 × 5`, `same`, `$width * 2`. */

import { commaFault, readNumber, splitList } from "./numbers";

export interface Schema {
  type?: string;
  title?: string;
  description?: string;
  default?: unknown;
  examples?: unknown[];
  enum?: unknown[];
  const?: unknown;
  anyOf?: Schema[];
  items?: Schema;
  properties?: Record<string, Schema>;
  required?: string[];
  minimum?: number;
  maximum?: number;
  exclusiveMinimum?: number;
  exclusiveMaximum?: number;
}

/** Holds a value or a fault. A `value` of undefined leaves the key out, so that its default holds. */
export type Parsed = { value: unknown } | { fault: string };

function alternatives(schema: Schema): Schema[] {
  return schema.anyOf?.flatMap(alternatives) ?? [schema];
}

function accepts(schema: Schema, ...types: string[]): boolean {
  return alternatives(schema).some(({ type }) => type !== undefined && types.includes(type));
}

function listsFractions(schema: Schema): boolean {
  return alternatives(schema).some(({ items }) => items?.type === "number");
}

export function takesFractions(schema: Schema): boolean {
  return accepts(schema, "number") || listsFractions(schema);
}

/** Returns whether null must be asked for, since leaving the setting out gives something else. */
export function takesNone(schema: Schema): boolean {
  return accepts(schema, "null") && schema.default != null;
}

/** Returns all the values that a setting can have, or undefined if they are more than a list can hold. */
export function choicesOf(schema: Schema): unknown[] | undefined {
  const lists = alternatives(schema).map((one) =>
    one.type === "null" ? [null] : one.type === "boolean" ? [true, false] : one.enum,
  );
  return lists.every((list) => list !== undefined) ? lists.flat() : undefined;
}

/** Returns whether an arg's value is of a type that the schema takes. */
export function fits(value: unknown, schema: Schema): boolean {
  if (Array.isArray(value)) return accepts(schema, "array");
  if (typeof value === "string") return wordsOf(schema).includes(value);
  return Number.isInteger(value) ? accepts(schema, "integer", "number") : accepts(schema, typeof value);
}

/** Returns the words that a value may be, such as `same` and `valid`. */
export function wordsOf(schema: Schema): string[] {
  return alternatives(schema)
    .flatMap((alternative) => alternative.enum ?? [alternative.const])
    .filter((word) => typeof word === "string");
}

export function isExpression(value: unknown): boolean {
  return typeof value === "string" && value.includes("$");
}

/** Returns a schema for an arg from the value that it holds, or undefined if no field can edit it. */
export function schemaOfValue(value: unknown): Schema | undefined {
  if (typeof value === "boolean") return { type: "boolean" };
  const isPlain = Array.isArray(value)
    ? value.every(Number.isInteger)
    : value === null || typeof value !== "object";
  return isPlain ? { anyOf: [{ type: "number" }, { type: "array" }, { type: "string" }] } : undefined;
}

export function formatValue(value: unknown, separator = " × "): string {
  if (value === undefined || value === null) return "";
  if (Array.isArray(value)) return value.map((item) => formatValue(item)).join(separator);
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

/** Reads the form of a value only. `parseInRange` checks its bounds too. */
export function parseValue(typed: string, schema: Schema): Parsed {
  const text = typed.trim();
  if (text === "") return { value: undefined };
  if (takesNone(schema) && text.toLowerCase() === "none") return { value: null };
  const word = wordsOf(schema).find((candidate) => candidate.toLowerCase() === text.toLowerCase());
  if (word) return { value: word };
  const isNumeric = accepts(schema, "number", "integer", "array");
  // Where numbers are taken too, what starts as one is a mistyped number, and no word.
  const isText = accepts(schema, "string") && wordsOf(schema).length === 0;
  if (isText && !isExpression(text) && !(isNumeric && /^[-+.,([]*\d/.test(text))) return { value: text };
  const refused = { fault: `Enter ${expectation(schema)}.` };
  if (!isExpression(text) && !accepts(schema, "array")) {
    const value = readNumber(text, takesFractions(schema));
    if (isNumeric && value !== undefined) return { value };
    return { fault: commaFault(text) ?? refused.fault };
  }
  const split = isExpression(text)
    ? { items: text.split(/[,×]/).flatMap((item) => item.trim() || []) }
    : splitList(text.replace(/^[([]|[)\]]$/g, "").replace(/[×x*]/gi, ";"), takesFractions(schema));
  if ("fault" in split) return { fault: (takesFractions(schema) && commaFault(text)) || split.fault };
  const isOne = split.items.length === 1 && (accepts(schema, "integer", "number") || isExpression(text));
  const items = split.items.map((item) =>
    isExpression(item) ? item : readNumber(item, isOne ? takesFractions(schema) : listsFractions(schema)),
  );
  if (items.length === 0 || items.includes(undefined)) return refused;
  if (isOne) return { value: items[0] };
  return accepts(schema, "array") ? { value: items } : isText ? { value: text } : refused;
}

function expectation(schema: Schema): string {
  const forms = [
    accepts(schema, "integer") && "a whole number",
    accepts(schema, "number") && "a number such as 0.5",
    accepts(schema, "array") && (listsFractions(schema) ? "a list such as 0.5, 2" : "sizes such as 3 × 5"),
    takesNone(schema) && "“none”",
    ...wordsOf(schema).map((word) => `“${word}”`),
  ];
  return new Intl.ListFormat("en", { type: "disjunction" }).format(forms.filter((form) => form !== false));
}
