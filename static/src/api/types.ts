import type { components } from "./schema";

type Schemas = components["schemas"];

export type Checkpoint = Schemas["Checkpoint"];
export type Dataset = Schemas["Dataset"];
export type Fix = Problem["fixes"][number];
export type Job = Schemas["Job"];
export type JobData = Schemas["JobData"];
export type JobRequest = Schemas["JobRequest"];
export type LayerKind = Schemas["LayerKind"];
export type Model = Schemas["Model"];
export type Problem = Schemas["Problem"];
export type Report = Schemas["Report"];
export type Sample = Schemas["Sample"];
export type Template = Schemas["Template"];

/** One epoch's metrics by name, and its `epoch` and `seconds`. */
export type Metrics = Record<string, number>;

export function isActive({ status }: Job): boolean {
  return status === "queued" || status === "running";
}
