import type { Dataset, JobData } from "../../api/types";
import { useGraph } from "../../editor/session";
import { useSetup } from "../setup";

export interface DataProps {
  dataset: Dataset;
  data: JobData;
}

export function useDataChange(data: JobData): (change: Partial<JobData>) => void {
  const [, change] = useSetup();
  return (changed) => change({ data: { ...data, ...changed } });
}

/** Returns the model's Inputs, and any other name that a setting still has, so that it can be cleared. */
export function useInputNames(settings: object | null | undefined): string[] {
  const names = useGraph().layers.flatMap(({ name, type }) => (type === "Input" ? name : []));
  return [...new Set([...names, ...Object.keys(settings ?? {})])];
}
