/** The values to try, as a person types them. */

import { formatValue, type Parsed, parseValue, type Schema } from "../../document/values";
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

/** Commas part the values. So do spaces, unless they stand around the × of a size such as 3 × 3. */
export function readValues(text: string, schema: Schema): Parsed {
  const items = text
    .replace(/(?<=\d)\s*[×x*]\s*(?=\d)/g, "×")
    .split(/[,;\s]+/)
    .filter(Boolean);
  const values = new Map<string, unknown>();
  for (const item of items) {
    const parsed = readValue(item, schema);
    if ("fault" in parsed) return { fault: `“${item}” will not do. ${parsed.fault}` };
    values.set(JSON.stringify(parsed.value), parsed.value);
  }
  return { value: [...values.values()] };
}
