/** Parses and formats the values to try, as a person types them. */

import { splitList } from "../../document/numbers";
import { formatValue, type Parsed, parseValue, type Schema, takesFractions } from "../../document/values";
import { rangeFault } from "../../shell/range";

export function formatValues(values: unknown[]): string {
  return values.map((value) => formatValue(value) || "none").join(", ");
}

export function readValue(text: string, schema: Schema): Parsed {
  if (text.trim() === "") return { fault: "Enter a number." };
  if (text.includes("$")) return { fault: "Enter the value itself, not an argument." };
  const parsed = parseValue(text, schema);
  const fault = "value" in parsed && rangeFault(parsed.value, schema);
  return fault ? { fault } : parsed;
}

/** Reads a list of values. Commas part them. So do spaces, unless they stand around the × of a size such as 3 × 3. */
export function readValues(text: string, schema: Schema): Parsed {
  const split = splitList(text.replace(/(?<=\d)\s*[×x*]\s*(?=\d)/g, "×"), takesFractions(schema));
  if ("fault" in split) return split;
  const values = new Map<string, unknown>();
  for (const item of split.items) {
    const parsed = readValue(item, schema);
    if ("fault" in parsed) return { fault: `“${item}” will not do. ${parsed.fault}` };
    values.set(JSON.stringify(parsed.value), parsed.value);
  }
  return { value: [...values.values()] };
}
