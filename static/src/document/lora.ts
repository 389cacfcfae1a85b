/** Finds which layers have LoRA adapters, and which could. */

import { findBlock, type Graph, isRecord, type Layer } from "./graph";
import { type Scope, type Step, typeOf } from "./scope";

export type Lora = { rank?: number; alpha?: number };

export const DEFAULT_RANK = 8;

const ADAPTABLE_TYPES = ["Linear", "MultiheadAttention", "TransformerEncoderLayer"];

export function loraOf(layer: Layer | undefined): Lora | undefined {
  return isRecord(layer?.lora) ? (layer.lora as Lora) : undefined;
}

/** Returns the nearest block around the scope that has LoRA. */
export function loraAround({ steps }: Pick<Scope, "steps">): Step | undefined {
  return steps.findLast(({ layer }) => loraOf(layer));
}

/** Returns whether a layer is or holds one that LoRA adapts. `seen` ends the search in a block that contains itself. */
export function isAdaptable(graph: Graph, layer: Layer, seen = new Set<string>()): boolean {
  const type = typeOf(graph, layer);
  if (seen.has(type)) return false;
  seen.add(type);
  return (
    findBlock(graph, type)?.layers.some((one) => isAdaptable(graph, one, seen)) ??
    ADAPTABLE_TYPES.includes(type)
  );
}

/** Returns what a layer keeps of a block's LoRA once it has left that block. */
export function inheritedLora(graph: Graph, member: Layer, use: Layer): Partial<Layer> {
  const lora = loraOf(use);
  if (!lora || loraOf(member)) return {};
  return isAdaptable(graph, member) ? { lora } : { frozen: true };
}

export function isAdapter({ name }: { name: string }): boolean {
  return /lora_[AB]$/.test(name);
}
