/** Gives a job's health as the layers on the canvas show it. */

import type { Problem } from "../../api/types";
import type { Health } from "../../training/health";
import { holderOf } from "../findings";

type Sample = Health["layers"][number];

function brief(value: number): string {
  const isPlain = value === 0 || (Math.abs(value) >= 0.01 && Math.abs(value) < 1000);
  return isPlain ? String(Number(value.toPrecision(2))) : value.toExponential(0).replace("+", "");
}

/** Lists the figures of health. `combine` makes one figure of those of the layers in a block. */
export const HEALTH_FIGURES = [
  { key: "spread", sign: "σ", title: "spread", format: brief, combine: (all: number[]) => all.at(-1) ?? 0 },
  {
    key: "dead_share",
    sign: "ø",
    title: "dead units",
    format: (share: number) => `${Math.round(share * 100)}%`,
    combine: (all: number[]) => Math.max(...all),
  },
  {
    key: "gradient_norm",
    sign: "∇",
    title: "gradient",
    format: brief,
    combine: (all: number[]) => Math.hypot(...all),
  },
  {
    key: "update_ratio",
    sign: "Δ",
    title: "update to weight",
    format: brief,
    combine: (all: number[]) => Math.max(...all),
  },
] as const;

export interface CardHealth {
  /** Holds the figures in the order of HEALTH_FIGURES, with null where one does not apply. */
  figures: (string | null)[];
  finding: Problem | undefined;
}

export function cardHealthIn(health: Health | undefined, scopePath: string): Map<string, CardHealth> {
  const samples = new Map<string, Sample[]>();
  for (const sample of health?.layers ?? []) {
    const name = holderOf(scopePath, sample.path);
    if (name !== undefined) samples.set(name, [...(samples.get(name) ?? []), sample]);
  }
  function cardHealthOf(name: string, all: Sample[]): CardHealth {
    const figures = HEALTH_FIGURES.map(({ key, format, combine }) => {
      const values = all.flatMap((sample) => sample[key] ?? []);
      return values.length > 0 ? format(combine(values)) : null;
    });
    const found = health?.findings.find(({ layer }) => layer && holderOf(scopePath, layer) === name);
    return { figures, finding: found && { ...found, severity: "warning", fixes: [] } };
  }
  return new Map([...samples].map(([name, all]) => [name, cardHealthOf(name, all)]));
}
