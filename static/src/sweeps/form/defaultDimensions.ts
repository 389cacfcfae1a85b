/** Suggests what to try for a setting, before the user has said. */

import { own } from "../../document/graph";
import { choicesOf, type Schema } from "../../document/values";
import { rangeFault } from "../../shell/range";
import type { Dimension, Interval } from "../space";
import type { Hyperparameter } from "./hyperparameters";

const USUAL: Record<string, Dimension> = {
  weight_decay: { low: 1e-6, high: 0.1, log: true },
  max_norm: { low: 0.1, high: 10, log: true },
  clip_value: { low: 0.1, high: 10, log: true },
  momentum: { low: 0, high: 0.95 },
  p: { low: 0, high: 0.5 },
  dropout: { low: 0, high: 0.5 },
  label_smoothing: { low: 0, high: 0.2 },
  rotation: { low: 0, high: 30 },
  crop: { low: 0.5, high: 1 },
  warmup_steps: [0, 100, 500],
};

/** Lists the choices that are worth a trial first, where there are many. */
const FAVOURITES: unknown[] = ["ReLU", "GELU", "SiLU", "Tanh", "Adam", "AdamW", "RMSprop"];
const DEPTHS = /^(repeat|depth|num_layers)$/;
const RATES = /^(max_)?lr$/;

export function isWhole({ anyOf, type }: Schema): boolean {
  return !(anyOf ?? [{ type }]).some((form) => form.type === "number");
}

/** Returns whole numbers around a value and the value itself, so that the first trial is the job as it stands. */
function wholesAround(key: string, value: number): number[] {
  if (key === "kernel_size") return [value - 2, value, value + 2];
  if (key === "epochs") return [Math.ceil(value / 2), value, 2 * value];
  if (DEPTHS.test(key) || value < 2) return [value - 1, value, value + 1, value + 2];
  const power = 2 ** Math.round(Math.log2(value));
  return [power / 4, power / 2, value, 2 * power].filter(Number.isInteger);
}

function intervalAround(key: string, value: number, schema: Schema): Interval {
  const bounds = schema.anyOf?.find(({ type }) => type === "number") ?? schema;
  const top = bounds.maximum ?? 0.99 * (bounds.exclusiveMaximum ?? Number.POSITIVE_INFINITY);
  if (value === 0) return { low: 0, high: Math.min(top, 1) / 2 };
  if (value < 0) return { low: 2 * value, high: 0 };
  const tidy = (bound: number) => Number(bound.toPrecision(2));
  const factor = RATES.test(key) ? 10 : 4;
  return { low: tidy(value / factor), high: Math.min(top, tidy(value * factor)), log: true };
}

export function defaultDimension({ key, schema, value }: Hyperparameter): Dimension {
  const choices = choicesOf(schema);
  if (choices) {
    const favoured = choices.filter((choice) => FAVOURITES.includes(choice) || choice === value);
    return favoured.length > 1 ? favoured : choices.slice(0, 5);
  }
  if (typeof value === "string") return [value];
  if (Array.isArray(value))
    return [value, value.map((side) => (key === "kernel_size" ? side + 2 : 2 * side))];
  const usual = own(USUAL, key);
  // An image's `crop` is a share when it is augmented, but a size when it is prepared.
  if (usual && (Array.isArray(usual) || !isWhole(schema))) return usual;
  const centre = typeof value === "number" ? value : RATES.test(key) ? 0.01 : isWhole(schema) ? 32 : 1;
  if (!isWhole(schema)) return intervalAround(key, centre, schema);
  return [...new Set(wholesAround(key, centre))].filter(
    (one) => !rangeFault(one, schema) && one >= Math.min(centre, 1),
  );
}

/** Returns the same ground as a list where it was a range, and the other way round. */
export function converted(dimension: Dimension, hyperparameter: Hyperparameter): Dimension {
  if (Array.isArray(dimension)) {
    const numbers = dimension.filter((one) => typeof one === "number");
    const [low, high] = [Math.min(...numbers), Math.max(...numbers)];
    if (low < high) return { low, high, log: low > 0 && high >= 8 * low };
    return { low: numbers[0] ?? 1, high: Math.abs(numbers[0] ?? 1) * 2 + 1 };
  }
  const { low, high, log } = dimension;
  const middle = log && low > 0 && high > 0 ? Math.sqrt(low * high) : (low + high) / 2;
  return [
    ...new Set([
      low,
      isWhole(hyperparameter.schema) ? Math.round(middle) : Number(middle.toPrecision(2)),
      high,
    ]),
  ];
}
