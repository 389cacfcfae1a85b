import type { components, paths } from "./schema";

type Schemas = components["schemas"];

/** Describes what a GET of this path gives. */
export type Reply<P extends keyof paths> = paths[P] extends {
  get: { responses: { 200: { content: { "application/json": infer Body } } } };
}
  ? Body
  : never;

export type Checkpoint = Schemas["Checkpoint"];
export type ColumnPage = Pick<Schemas["PreviewFile"], "column_limit" | "column_offset" | "column_search">;
export type Dataset = Schemas["Dataset"];
export type Fix = Problem["fixes"][number];
export type Int8Comparison = Schemas["Int8Comparison"];
export type Job = Schemas["Job"];
export type JobData = Schemas["JobData"];
export type JobRequest = Schemas["JobRequest"];
export type LayerKind = Schemas["LayerKind"];
export type Model = Schemas["Model"];
export type ModelBrief = Schemas["ModelBrief"];
export type Problem = Schemas["Problem"];
export type Report = Schemas["Report"];
export type EvaluateRequest = Schemas["EvaluateRequest"];
export type ExplainRequest = Schemas["ExplainRequest"];
export type Explained = Schemas["Explanation"];
export type Importance = Schemas["Importance"];
export type ImportanceRequest = Schemas["ImportanceRequest"];
export type JobOptions = Reply<"/api/jobs/options">;
export type Predictions = Schemas["Predictions"];
export type Profile = Schemas["Profile"];
export type Preview = Schemas["TablePreview"];
export type Signature = Reply<"/api/checkpoints/{ref}/signature">;

export type SuggestionRequest = Schemas["SuggestionRequest"];
export type Recommendation = Schemas["Recommendation"];
export type TableOptions = Omit<Schemas["Retype"], "name" | "wait">;
export type Sample = Schemas["Sample"];
export type Template = Schemas["Template"];

/** Holds one epoch's metrics by name, and its `epoch` and `seconds`. */
export type Metrics = Record<string, number>;

export function isActive({ status }: Pick<Job, "status">): boolean {
  return status === "queued" || status === "running";
}
