/** The server's report on the canvas as it stands, with the chosen data bound. */

import { useDebouncedValue } from "@mantine/hooks";
import { hashKey, useQuery } from "@tanstack/react-query";
import { createContext, use, useMemo } from "react";
import { reportQuery } from "../api/queries";
import type { JobData, Problem, Report } from "../api/types";
import { type Graph, withoutPositions } from "../document/graph";
import { useGraph } from "./session";

const TYPING_PAUSE_MS = 60;

/** What the report says of one layer of the canvas, with all that is inside it if it is a block. */
export interface Findings {
  shapes: number[][] | null;
  parameters: Report["layers"][number]["parameters"];
  problems: Problem[];
}

export interface Check {
  report: Report | undefined;
  findings: Map<string, Findings>;
  /** Whether the report is of this very document, with the present data. The last one is shown until the next comes. */
  describes: (graph: Graph) => boolean;
  error: Error | null;
  retry: () => void;
}

export const NO_FINDINGS: Findings = { shapes: null, parameters: [], problems: [] };

/** The layer of the canvas that holds a dotted path. */
export function rootOf(path: string): string {
  return path.split(".")[0] ?? path;
}

function findingsOf(report: Report | undefined): Map<string, Findings> {
  const findings = new Map<string, Findings>();
  function at(path: string): Findings {
    const found = findings.get(rootOf(path)) ?? structuredClone(NO_FINDINGS);
    findings.set(rootOf(path), found);
    return found;
  }
  for (const layer of report?.layers ?? []) {
    at(layer.path).parameters.push(...layer.parameters);
    if (layer.path === rootOf(layer.path)) at(layer.path).shapes = layer.output_shapes;
  }
  for (const problem of report?.problems ?? []) if (problem.layer) at(problem.layer).problems.push(problem);
  return findings;
}

export function trainableCount({ parameters }: Findings): number {
  const sizes = parameters
    .filter(({ trainable }) => trainable)
    .map(({ shape }) => shape.reduce((a, b) => a * b, 1));
  return sizes.reduce((a, b) => a + b, 0);
}

/** Missing data stops training, but is a step still to take rather than a mistake. */
export function toneOf(problem: Problem): "error" | "warning" | "hint" {
  if (problem.code === "needs_data") return "hint";
  return problem.severity === "error" ? "error" : "warning";
}

export function gravest({ problems }: Findings): Problem | undefined {
  return problems.find((problem) => toneOf(problem) === "error") ?? problems[0];
}

export function useLiveCheck(data: JobData | undefined, batchSize: number | undefined): Check {
  const [graph] = useDebouncedValue(useGraph(), TYPING_PAUSE_MS);
  const {
    data: report,
    isPlaceholderData,
    error,
    refetch,
  } = useQuery(reportQuery(withoutPositions(graph), data, batchSize));
  const findings = useMemo(() => findingsOf(report), [report]);
  return useMemo(() => {
    const describes = (other: Graph) =>
      !isPlaceholderData &&
      (other === graph || hashKey([withoutPositions(other)]) === hashKey([withoutPositions(graph)]));
    return { report, findings, describes, error, retry: () => refetch() };
  }, [report, findings, graph, isPlaceholderData, error, refetch]);
}

export const CheckContext = createContext<Check | null>(null);

export function useCheck(): Check {
  return use(CheckContext) as Check;
}
