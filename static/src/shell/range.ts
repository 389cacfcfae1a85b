import { type Parsed, parseValue, type Schema } from "../document/values";
import { formatNumber } from "./format";

/** Reads a value, and refuses one that is outside the bounds of its schema. */
export function parseInRange(text: string, schema: Schema): Parsed {
  const parsed = parseValue(text, schema);
  const fault = "value" in parsed && rangeFault(parsed.value, schema);
  return fault ? { fault } : parsed;
}

/** Returns what is wrong with a number, or one in a list, by the bounds of its schema. */
export function rangeFault(value: unknown, schema: Schema): string | undefined {
  const forms = schema.anyOf ?? [schema];
  if (Array.isArray(value)) {
    const items = forms.find((form) => form.items)?.items;
    return items && value.map((item) => rangeFault(item, items)).find(Boolean);
  }
  const bounds = forms.find(({ type }) => type === "number" || type === "integer");
  if (typeof value !== "number" || !bounds) return undefined;
  const {
    minimum = -Infinity,
    maximum = Infinity,
    exclusiveMinimum = -Infinity,
    exclusiveMaximum = Infinity,
  } = bounds;
  if (value < minimum) return `It must be at least ${formatNumber(minimum)}.`;
  if (value > maximum) return `It must be at most ${formatNumber(maximum)}.`;
  if (value <= exclusiveMinimum) return `It must be over ${formatNumber(exclusiveMinimum)}.`;
  return value >= exclusiveMaximum ? `It must be under ${formatNumber(exclusiveMaximum)}.` : undefined;
}
