/** Sorts a report by the layers that are on the canvas. */

import type { Problem, Report } from "../api/types";
import type { Scope } from "../document/scope";
import { counted, formatBytes, formatCompact } from "../shell/format";

export type Parameter = Report["layers"][number]["parameters"][number];

export const MEASURES = {
  parameters: { title: "Parameters", format: (count: number) => counted(count, "param") },
  multiplyAdds: { title: "Multiply-adds", format: (count: number) => `${formatCompact(count)} mult-adds` },
  memory: { title: "Memory", format: formatBytes },
};

export type Measure = keyof typeof MEASURES;

/** Holds what the report says of one layer, with all that is inside it if it is a block. */
export interface Findings {
  shapes: number[][] | null;
  parameters: Parameter[];
  problems: Problem[];
  costs: Record<Measure, number>;
}

function nothingFound(): Findings {
  return { shapes: null, parameters: [], problems: [], costs: { parameters: 0, multiplyAdds: 0, memory: 0 } };
}

export const NO_FINDINGS = nothingFound();

/** Returns the scope's layer that holds a dotted path, if one does. */
export function holderOf(scopePath: string, path: string): string | undefined {
  if (scopePath && !path.startsWith(`${scopePath}.`)) return undefined;
  return path.slice(scopePath ? scopePath.length + 1 : 0).split(".", 1)[0];
}

export function sizeOf({ shape }: Parameter): number {
  return shape.reduce((a, b) => a * b, 1);
}

/**
 * Returns the layer that a fault belongs on. A block's is reported at its first use, but shows wherever it is
 * opened.
 */
function faultyLayer(
  report: Report,
  { block, path }: Pick<Scope, "block" | "path">,
  at: string,
): string | undefined {
  const here = holderOf(path, at);
  if (here !== undefined || block === undefined) return here;
  const use = report.layers.findLast((layer) => layer.type === block && at.startsWith(`${layer.path}.`));
  return use && holderOf(use.path, at);
}

export function findingsIn(
  report: Report | undefined,
  scope: Pick<Scope, "block" | "path">,
): Map<string, Findings> {
  const findings = new Map<string, Findings>();
  if (!report) return findings;
  function at(name: string): Findings {
    if (!findings.has(name)) findings.set(name, nothingFound());
    return findings.get(name) as Findings;
  }
  for (const layer of report.layers) {
    const name = holderOf(scope.path, layer.path);
    if (name === undefined) continue;
    const found = at(name);
    const count = layer.parameters.reduce((sum, one) => sum + (one.trainable ? sizeOf(one) : 0), 0);
    found.parameters.push(...layer.parameters);
    found.costs.parameters += count;
    if (layer.path.length > scope.path.length + name.length + 1) continue;
    found.shapes = layer.output_shapes;
    found.costs.multiplyAdds = layer.multiply_adds ?? 0;
    found.costs.memory = layer.training_bytes;
  }
  for (const problem of report.problems) {
    const name = problem.layer && faultyLayer(report, scope, problem.layer);
    if (name) at(name).problems.push(problem);
  }
  return findings;
}

/** Returns a problem's severity. Missing data stops training, but is a step still to take rather than a mistake. */
export function toneOf(problem: Problem): "error" | "warning" | "hint" {
  if (problem.code === "needs_data") return "hint";
  return problem.severity === "error" ? "error" : "warning";
}

export function gravest({ problems }: Findings): Problem | undefined {
  return problems.find((problem) => toneOf(problem) === "error") ?? problems[0];
}
