/** Every read of the API. A key starts with its collection, so that a change refreshes the whole collection. */

import { keepPreviousData, QueryClient, queryOptions } from "@tanstack/react-query";
import type { Graph } from "../document/graph";
import { ApiError, api, reply } from "./client";
import { isActive, type JobData } from "./types";

// The server is usually on this machine, so the browser being offline says nothing about it.
export const queryClient = new QueryClient({
  defaultOptions: { queries: { retry: false, networkMode: "always" }, mutations: { networkMode: "always" } },
});

export function refresh(collection: "models" | "datasets" | "jobs" | "checkpoints"): Promise<void> {
  return queryClient.invalidateQueries({ queryKey: [collection] });
}

export interface Range {
  limit: number;
  offset: number;
}

const FIRST_PAGE: Range = { limit: 200, offset: 0 };
const RECONNECT_MS = 3000;
const IMPORT_POLL_MS = 400;
const TRAINING_POLL_MS = 2000;

export const layersQuery = queryOptions({
  queryKey: ["layers"],
  queryFn: async () => (await reply(api.GET("/api/layers", { params: { query: FIRST_PAGE } }))).items,
  staleTime: Number.POSITIVE_INFINITY,
});

export const templatesQuery = queryOptions({
  queryKey: ["templates"],
  queryFn: async () => (await reply(api.GET("/api/templates", { params: { query: FIRST_PAGE } }))).items,
  staleTime: Number.POSITIVE_INFINITY,
});

export const samplesQuery = queryOptions({
  queryKey: ["samples"],
  queryFn: async () => (await reply(api.GET("/api/samples", { params: { query: FIRST_PAGE } }))).items,
  staleTime: Number.POSITIVE_INFINITY,
});

export const reportQuery = (graph: Graph, data: JobData | undefined, batch_size: number | undefined) =>
  queryOptions({
    queryKey: ["report", graph, data, batch_size],
    queryFn: () => reply(api.POST("/api/validate", { body: { graph, data, batch_size } })),
    placeholderData: keepPreviousData,
    gcTime: 30_000,
    refetchInterval: ({ state }) => state.error instanceof ApiError && !state.error.status && RECONNECT_MS,
  });

export const modelsQuery = (query: Range) =>
  queryOptions({
    queryKey: ["models", query],
    queryFn: () => reply(api.GET("/api/models", { params: { query } })),
    placeholderData: keepPreviousData,
  });

export function fetchModel(model_id: number) {
  return reply(api.GET("/api/models/{model_id}", { params: { path: { model_id } } }));
}

export const datasetsQuery = (query: Range = FIRST_PAGE) =>
  queryOptions({
    queryKey: ["datasets", query],
    queryFn: () => reply(api.GET("/api/datasets", { params: { query } })),
    placeholderData: keepPreviousData,
    refetchInterval: ({ state }) =>
      state.data?.items.some(({ status }) => status === "importing") && IMPORT_POLL_MS,
  });

export const datasetQuery = (dataset_id: number) =>
  queryOptions({
    queryKey: ["datasets", dataset_id],
    queryFn: () => reply(api.GET("/api/datasets/{dataset_id}", { params: { path: { dataset_id } } })),
    refetchInterval: ({ state }) => state.data?.status === "importing" && IMPORT_POLL_MS,
  });

export const rowsQuery = (dataset_id: number, query: Range) =>
  queryOptions({
    queryKey: ["rows", dataset_id, query],
    queryFn: () =>
      reply(api.GET("/api/datasets/{dataset_id}/rows", { params: { path: { dataset_id }, query } })),
    placeholderData: keepPreviousData,
    staleTime: Number.POSITIVE_INFINITY,
  });

export const jobsQuery = (model_id: number) =>
  queryOptions({
    queryKey: ["jobs", { model_id }],
    queryFn: async () =>
      (await reply(api.GET("/api/jobs", { params: { query: { model_id, ...FIRST_PAGE } } }))).items,
    refetchInterval: ({ state }) => state.data?.some(isActive) && TRAINING_POLL_MS,
  });

export const jobQuery = (job_id: number) =>
  queryOptions({
    queryKey: ["jobs", job_id],
    queryFn: () => reply(api.GET("/api/jobs/{job_id}", { params: { path: { job_id } } })),
  });

export const metricsQuery = (job_id: number) =>
  queryOptions({
    queryKey: ["jobs", job_id, "metrics"],
    queryFn: async () =>
      (await reply(api.GET("/api/jobs/{job_id}/metrics", { params: { path: { job_id } } }))).epochs,
  });

/** `isTraining` is part of the key, so that the end of a run brings one last read. */
export const checkpointsQuery = (owner: { job_id: number } | { model_id: number }, isTraining = false) =>
  queryOptions({
    queryKey: ["checkpoints", owner, isTraining],
    placeholderData: keepPreviousData,
    refetchInterval: isTraining && TRAINING_POLL_MS,
    queryFn: async () =>
      (await reply(api.GET("/api/checkpoints", { params: { query: { ...owner, ...FIRST_PAGE } } }))).items,
  });
