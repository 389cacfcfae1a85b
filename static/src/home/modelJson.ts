import { isGraph, isRecord } from "../document/graph";

/**
 * Returns whether a file's text describes a model: one of Layersmith's, or one of Keras's, whose refusal has
 * a hint.
 */
export function isModelJson(text: string): boolean {
  let parsed: unknown;
  try {
    parsed = JSON.parse(text);
  } catch {
    return false; // A table of JSON lines, say.
  }
  if (!isRecord(parsed)) return false;
  if (typeof parsed.class_name === "string" && isRecord(parsed.config)) return true;
  if (Number.isInteger(parsed.format)) return Array.isArray(parsed.layers);
  return isGraph(parsed) && parsed.layers.some(({ type }) => type === "Input");
}
