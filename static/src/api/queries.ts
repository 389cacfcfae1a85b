/** Defines every read of the API. A key starts with its collection, so that a change refreshes the whole collection. */

import { keepPreviousData, QueryClient, type QueryFilters, queryOptions } from "@tanstack/react-query";
import { api, reply } from "./client";
import type { paths } from "./schema";
import { type Checkpoint, type ColumnPage, isActive, type Job, type SuggestionRequest } from "./types";

// The server is usually on this machine, so the browser being offline says nothing about it.
export const queryClient = new QueryClient({
  defaultOptions: { queries: { retry: false, networkMode: "always" }, mutations: { networkMode: "always" } },
});

/** Refetches queries. A first read that is under way may be from before the change, so it is made again. */
async function readAgain(filters: QueryFilters) {
  const firstReads = queryClient
    .getQueryCache()
    .findAll({ ...filters, fetchStatus: "fetching", predicate: ({ state }) => state.data === undefined });
  await queryClient.invalidateQueries(filters);
  await queryClient.invalidateQueries({ predicate: (query) => firstReads.includes(query) });
}

export async function refresh(
  ...collections: ("models" | "datasets" | "jobs" | "checkpoints" | "evaluations" | "sweeps")[]
) {
  await Promise.all(collections.map((name) => readAgain({ queryKey: [name] })));
}

export interface Range {
  limit: number;
  offset: number;
}

export type QueryOf<P extends keyof paths> = paths[P] extends { get: { parameters: { query?: infer Query } } }
  ? Query
  : never;
type PageRequest<T> = (params: {
  query: Range;
}) => Parameters<typeof reply<{ items: T[]; total: number }>>[0];

export const MAX_PAGE_SIZE = 1000;
const QUEUE_POLL_MS = 4000;
export const IMPORT_POLL_MS = 400;
export const TRAINING_POLL_MS = 2000;
export const UNCHANGING = { staleTime: Number.POSITIVE_INFINITY };

/** Returns all of a collection, however many pages it has. */
export async function everything<T>(request: PageRequest<T>): Promise<T[]> {
  const all: T[] = [];
  for (;;) {
    const { items, total } = await reply(request({ query: { limit: MAX_PAGE_SIZE, offset: all.length } }));
    all.push(...items);
    if (all.length >= total || items.length === 0) return all;
  }
}

export const layersQuery = queryOptions({
  queryKey: ["layers"],
  queryFn: () => everything((params) => api.GET("/api/layers", { params })),
  ...UNCHANGING,
});

export const templatesQuery = queryOptions({
  queryKey: ["templates"],
  queryFn: () => everything((params) => api.GET("/api/templates", { params })),
  ...UNCHANGING,
});

export const samplesQuery = queryOptions({
  queryKey: ["samples"],
  queryFn: () => everything((params) => api.GET("/api/samples", { params })),
  ...UNCHANGING,
});

export const devicesQuery = queryOptions({
  queryKey: ["devices"],
  queryFn: async () => (await reply(api.GET("/api/health"))).devices,
  // A cluster gains devices as nodes join it.
  staleTime: 30_000,
});

export const nodesQuery = queryOptions({
  queryKey: ["nodes"],
  queryFn: () => reply(api.GET("/api/nodes", { params: { query: { limit: MAX_PAGE_SIZE } } })),
  refetchInterval: TRAINING_POLL_MS,
});

export const jobOptionsQuery = queryOptions({
  queryKey: ["job options"],
  queryFn: () => reply(api.GET("/api/jobs/options")),
  ...UNCHANGING,
});

export const modelsQuery = queryOptions({
  queryKey: ["models", "all"],
  queryFn: () => everything((params) => api.GET("/api/model-briefs", { params })),
});

export function fetchModel(model_id: number) {
  return reply(api.GET("/api/models/{model_id}", { params: { path: { model_id } } }));
}

export const modelQuery = (id: number) =>
  queryOptions({ queryKey: ["models", id], queryFn: () => fetchModel(id) });

/** Reads the model as a job or a checkpoint knows it. */
export const trainedModelQuery = ({ model_id, model_version }: Pick<Job, "model_id" | "model_version">) =>
  queryOptions({
    queryKey: ["trained model", model_id, model_version],
    queryFn: () =>
      reply(
        api.GET("/api/models/{model_id}/versions/{version}", {
          params: { path: { model_id, version: model_version } },
        }),
      ),
    ...UNCHANGING,
  });

export const datasetsQuery = queryOptions({
  queryKey: ["datasets", "all"],
  queryFn: () => everything((params) => api.GET("/api/datasets", { params })),
  refetchInterval: ({ state }) => state.data?.some(({ status }) => status === "importing") && IMPORT_POLL_MS,
});

export const recentDatasetsQuery = (limit: number) =>
  queryOptions({
    queryKey: ["datasets", { limit }],
    queryFn: () => reply(api.GET("/api/datasets", { params: { query: { limit } } })),
    refetchInterval: ({ state }) =>
      state.data?.items.some(({ status }) => status === "importing") && IMPORT_POLL_MS,
  });

export const datasetQuery = (dataset_id: number) =>
  queryOptions({
    queryKey: ["datasets", dataset_id],
    queryFn: () => reply(api.GET("/api/datasets/{dataset_id}", { params: { path: { dataset_id } } })),
    refetchInterval: ({ state }) => state.data?.status === "importing" && IMPORT_POLL_MS,
  });

export const rowsQuery = (dataset_id: number, query: QueryOf<"/api/datasets/{dataset_id}/rows">) =>
  queryOptions({
    queryKey: ["rows", dataset_id, query],
    queryFn: () =>
      reply(api.GET("/api/datasets/{dataset_id}/rows", { params: { path: { dataset_id }, query } })),
    placeholderData: keepPreviousData,
    ...UNCHANGING,
  });

/** Reads the findings, and the statistics of a page of columns. By default that page is empty. */
export const profileQuery = (dataset_id: number, target: string[], page: ColumnPage = { column_limit: 0 }) =>
  queryOptions({
    queryKey: ["profile", dataset_id, target, page],
    queryFn: () =>
      reply(
        api.GET("/api/datasets/{dataset_id}/profile", {
          params: { path: { dataset_id }, query: { target, ...page } },
        }),
      ),
    ...UNCHANGING,
  });

export const suggestionQuery = (body: SuggestionRequest) =>
  queryOptions({
    queryKey: ["suggestion", body],
    queryFn: () => reply(api.POST("/api/suggestions", { body })),
    ...UNCHANGING,
  });

function fetchJobs(filter: QueryOf<"/api/jobs">): Promise<Job[]> {
  return everything(({ query }) => api.GET("/api/jobs", { params: { query: { ...filter, ...query } } }));
}

/** Reads a model's jobs, or all, newest first. */
export const jobsQuery = (model_id?: number) =>
  queryOptions({
    queryKey: ["jobs", { model_id }],
    queryFn: () => fetchJobs({ model_id }),
    refetchInterval: ({ state }) => state.data?.some(isActive) && TRAINING_POLL_MS,
  });

export const datasetJobsQuery = (dataset_id: number) =>
  queryOptions({ queryKey: ["jobs", { dataset_id }], queryFn: () => fetchJobs({ dataset_id }) });

/** Reads the running jobs, then the queued in turn. Every view polls it, and so notices a lost server. */
export const queueQuery = queryOptions({
  queryKey: ["jobs", "queue"],
  async queryFn() {
    const lists = await Promise.all([fetchJobs({ status: "running" }), fetchJobs({ status: "queued" })]);
    // A job that starts between the two reads is in both.
    return [...new Map(lists.flatMap((jobs) => jobs.toReversed()).map((job) => [job.id, job])).values()];
  },
  refetchInterval: QUEUE_POLL_MS,
});

const ofJob = (job_id: number) => ({ params: { path: { job_id } } });

export const jobQuery = (id: number) =>
  queryOptions({ queryKey: ["jobs", id], queryFn: () => reply(api.GET("/api/jobs/{job_id}", ofJob(id))) });

export const followedJobQuery = (id: number) =>
  queryOptions({
    ...jobQuery(id),
    refetchInterval: ({ state }) => state.data && isActive(state.data) && TRAINING_POLL_MS,
  });

export const metricsQuery = (id: number) =>
  queryOptions({
    queryKey: ["jobs", id, "metrics"],
    queryFn: async () => (await reply(api.GET("/api/jobs/{job_id}/metrics", ofJob(id)))).epochs,
  });

/** Polls while a job runs. Its being active is part of the key, so that its end brings one last read. */
function following<T>(id: number, topic: string, active: boolean, queryFn: () => Promise<T>) {
  return queryOptions({
    queryKey: ["jobs", id, topic, active],
    queryFn,
    placeholderData: (data, query) => (query?.queryKey[1] === id ? data : undefined),
    refetchInterval: active && TRAINING_POLL_MS,
  });
}

export const stepsQuery = (id: number, active: boolean) =>
  following(id, "steps", active, () => reply(api.GET("/api/jobs/{job_id}/steps", ofJob(id))));

export const healthQuery = (id: number, active: boolean) =>
  following(id, "health", active, () => reply(api.GET("/api/jobs/{job_id}/health", ofJob(id))));

/** Polls until it is fitted, and while the best checkpoint that it is compared with may change. */
export const strongBaselineQuery = ({ id, status }: Job) =>
  queryOptions({
    queryKey: ["jobs", id, "strong baseline", status],
    queryFn: () => reply(api.GET("/api/jobs/{job_id}/strong-baseline", ofJob(id))),
    placeholderData: (data, query) => (query?.queryKey[1] === id ? data : undefined),
    refetchInterval: ({ state }) =>
      state.data?.status !== "unavailable" &&
      (state.data?.status !== "ready" || status === "running") &&
      TRAINING_POLL_MS,
  });

export const timingQuery = (id: number, active: boolean) =>
  following(id, "timing", active, () => reply(api.GET("/api/jobs/{job_id}/timing", ofJob(id))));

export const logQuery = (id: number, active: boolean) =>
  following(id, "log", active, () =>
    everything(({ query }) => api.GET("/api/jobs/{job_id}/log", { params: { path: { job_id: id }, query } })),
  );

/** Reads checkpoints. `isTraining` is part of the key, so that the end of a run brings one last read. */
export const checkpointsQuery = (query: QueryOf<"/api/checkpoints">, isTraining = false) =>
  queryOptions({
    queryKey: ["checkpoints", query, isTraining],
    placeholderData: keepPreviousData,
    refetchInterval: isTraining && TRAINING_POLL_MS,
    queryFn: () => reply(api.GET("/api/checkpoints", { params: { query } })),
  });

/** Reads checkpoints less those of trials, since a search leaves two a trial, which would bury the rest. */
export const listedCheckpointsQuery: typeof checkpointsQuery = (query, isTraining) =>
  checkpointsQuery({ ...query, unnamed_trials: false }, isTraining);

export const allCheckpointsQuery = (isTraining: boolean) =>
  queryOptions({
    queryKey: ["checkpoints", { all: true }, isTraining],
    placeholderData: keepPreviousData,
    refetchInterval: isTraining && TRAINING_POLL_MS,
    queryFn: () =>
      everything(({ query }) =>
        api.GET("/api/checkpoints", { params: { query: { ...query, unnamed_trials: false } } }),
      ),
  });

export const ofCheckpoint = (ref: number | string) => ({ params: { path: { ref: String(ref) } } });

export const checkpointQuery = (ref: number | string) =>
  queryOptions({
    queryKey: ["checkpoints", String(ref)],
    queryFn: () => reply(api.GET("/api/checkpoints/{ref}", ofCheckpoint(ref))),
    // A name can move, and its former holder must not stand in while the present one is read.
    gcTime: typeof ref === "string" ? 0 : undefined,
  });

export const signatureQuery = (id: number) =>
  queryOptions({
    queryKey: ["signature", id],
    queryFn: () => reply(api.GET("/api/checkpoints/{ref}/signature", ofCheckpoint(id))),
  });

/** Polls while it is made. It belongs to one threshold, which is therefore part of the key. */
export const int8Query = ({ id, threshold }: Checkpoint) =>
  queryOptions({
    queryKey: ["int8", id, threshold],
    queryFn: () => reply(api.GET("/api/checkpoints/{ref}/int8", ofCheckpoint(id))),
    refetchInterval: ({ state }) => state.data && isActive(state.data) && IMPORT_POLL_MS,
  });

export const unlabelledQuery = (id: number) =>
  queryOptions({
    queryKey: ["unlabelled", id],
    queryFn: () => reply(api.GET("/api/checkpoints/{ref}/unlabelled", ofCheckpoint(id))),
  });

export const tensorsQuery = (id: number) =>
  queryOptions({
    queryKey: ["tensors", id],
    queryFn: async () => (await reply(api.GET("/api/checkpoints/{ref}/parameters", ofCheckpoint(id)))).items,
    ...UNCHANGING,
  });

export const summaryQuery = (id: number, name: string) =>
  queryOptions({
    queryKey: ["tensors", id, name],
    queryFn: () =>
      reply(
        api.GET("/api/checkpoints/{ref}/summaries/{name}", { params: { path: { ref: String(id), name } } }),
      ),
    ...UNCHANGING,
  });
