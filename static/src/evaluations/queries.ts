import { queryOptions } from "@tanstack/react-query";
import { api, reply } from "../api/client";
import { everything, type QueryOf, refresh, UNCHANGING } from "../api/queries";
import type { components } from "../api/schema";

type Schemas = components["schemas"];
export type Evaluation = Schemas["StoredEvaluation"];
export type EvaluationRequest = Schemas["EvaluationRequest"];
export type Head = Schemas["EvaluatedHead"];
export type Example = Schemas["EvaluatedRow"];
export type ClassScores = Schemas["ClassScores"];
export type SeriesScores = Schemas["SeriesScores"];
export type MapPoint = Schemas["MapPoint"];
export type RowFilter = NonNullable<QueryOf<"/api/evaluations/{evaluation_id}/rows">>;

/** Names one head of a finished evaluation. */
export interface EvaluatedHead {
  evaluation: Evaluation;
  head: Head;
}

const POLL_MS = 400;

export function isUnfinished({ status }: Evaluation): boolean {
  return status === "queued" || status === "running";
}

export async function startEvaluation(body: EvaluationRequest): Promise<Evaluation> {
  const evaluation = await reply(api.POST("/api/evaluations", { body }));
  void refresh("evaluations");
  return evaluation;
}

export const ofEvaluation = (evaluation_id: number) => ({ params: { path: { evaluation_id } } });

export const evaluationsQuery = (query: QueryOf<"/api/evaluations">) =>
  queryOptions({
    queryKey: ["evaluations", query],
    queryFn: () => reply(api.GET("/api/evaluations", { params: { query } })),
    refetchInterval: ({ state }) => state.data?.items.some(isUnfinished) && POLL_MS,
  });

export const allEvaluationsQuery = (filter: QueryOf<"/api/evaluations">) =>
  queryOptions({
    queryKey: ["evaluations", "all", filter],
    queryFn: () =>
      everything(({ query }) => api.GET("/api/evaluations", { params: { query: { ...filter, ...query } } })),
    refetchInterval: ({ state }) => state.data?.some(isUnfinished) && POLL_MS,
  });

export const evaluationQuery = (id: number) =>
  queryOptions({
    queryKey: ["evaluations", id],
    queryFn: () => reply(api.GET("/api/evaluations/{evaluation_id}", ofEvaluation(id))),
    refetchInterval: ({ state }) => state.data && !state.error && isUnfinished(state.data) && POLL_MS,
  });

/** Reads results, which never change. The last stay in view while others of the same head are on their way. */
function resultsOf<Query, Data>(
  topic: string,
  request: (options: {
    params: { path: { evaluation_id: number }; query: Query & { output: string } };
  }) => Parameters<typeof reply<Data>>[0],
) {
  return ({ evaluation: { id }, head: { output } }: EvaluatedHead, query: Query) =>
    queryOptions({
      queryKey: ["results", id, output, topic, query],
      queryFn: () => reply(request({ params: { path: { evaluation_id: id }, query: { ...query, output } } })),
      placeholderData: (last) => last,
      ...UNCHANGING,
    });
}

type AtThreshold = { threshold?: number };
type OfColumn = { column?: string; ahead: number };

export const classesQuery = resultsOf<AtThreshold, Schemas["Page_ClassScores_"]>("classes", (options) =>
  api.GET("/api/evaluations/{evaluation_id}/classes", options),
);

export const confusionQuery = resultsOf<AtThreshold, { classes: string[]; cells: number[][] }>(
  "confusion",
  (options) => api.GET("/api/evaluations/{evaluation_id}/confusion", options),
);

export const curvesQuery = resultsOf<{ label?: string }, Schemas["Curves"]>("curves", (options) =>
  api.GET("/api/evaluations/{evaluation_id}/curves", options),
);

export const reliabilityQuery = resultsOf<{ label?: string }, Schemas["Reliability"]>(
  "reliability",
  (options) => api.GET("/api/evaluations/{evaluation_id}/reliability", options),
);

export const examplesQuery = resultsOf<RowFilter, Schemas["Page_EvaluatedRow_"]>("rows", (options) =>
  api.GET("/api/evaluations/{evaluation_id}/rows", options),
);

export const residualsQuery = resultsOf<OfColumn, Schemas["Residuals"]>("residuals", (options) =>
  api.GET("/api/evaluations/{evaluation_id}/residuals", options),
);

export const forecastsQuery = resultsOf<
  OfColumn & { series: number; limit: number; offset: number },
  Schemas["Forecasts"]
>("forecasts", (options) => api.GET("/api/evaluations/{evaluation_id}/forecasts", options));

export const seriesQuery = resultsOf<
  { column?: string; limit: number },
  { items: SeriesScores[]; total: number }
>("series", (options) => api.GET("/api/evaluations/{evaluation_id}/series", options));

export const mapQuery = resultsOf<AtThreshold, Schemas["EmbeddingMap"]>("map", (options) =>
  api.GET("/api/evaluations/{evaluation_id}/map", options),
);

export const neighboursQuery = ({ evaluation, head }: EvaluatedHead, row: number) =>
  queryOptions({
    queryKey: ["results", evaluation.id, head.output, "neighbours", row],
    queryFn: () =>
      reply(
        api.GET("/api/evaluations/{evaluation_id}/rows/{row}/neighbours", {
          params: { path: { evaluation_id: evaluation.id, row }, query: { output: head.output, limit: 8 } },
        }),
      ),
    ...UNCHANGING,
  });

export const exampleQuery = ({ evaluation, head }: EvaluatedHead, row: number, threshold?: number) =>
  queryOptions({
    queryKey: ["results", evaluation.id, head.output, row, threshold],
    queryFn: () =>
      reply(
        api.GET("/api/evaluations/{evaluation_id}/rows/{row}", {
          params: { path: { evaluation_id: evaluation.id, row }, query: { output: head.output, threshold } },
        }),
      ),
    ...UNCHANGING,
  });
