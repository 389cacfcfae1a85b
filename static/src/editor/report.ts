/** Fetches the server's report on the canvas as it stands, with the chosen data bound. */

import { keepPreviousData, queryOptions, useQuery } from "@tanstack/react-query";
import { createContext, use, useEffect, useMemo, useState } from "react";
import { ApiError, api, reply } from "../api/client";
import { queryClient } from "../api/queries";
import type { JobData, Report } from "../api/types";
import { type Graph, withoutPositions } from "../document/graph";
import type { Setup } from "../training/setup";
import { type Findings, findingsIn } from "./findings";
import { useGraph, useScope, useSession } from "./session";

export { toneOf } from "./findings";

const RECONNECT_MS = 3000;

export interface Check {
  report: Report | undefined;
  /** Holds the findings for the layers of the open scope. */
  findings: Map<string, Findings>;
  /**
   * Tells whether the report is of this very document, with the present data. The last one is shown until the
   * next comes.
   */
  describes: (graph: Graph) => boolean;
  error: Error | null;
  retry: () => void;
}

const texts = new WeakMap<Graph, string>();

export function textOf(graph: Graph): string {
  if (!texts.has(graph)) texts.set(graph, JSON.stringify(withoutPositions(graph)));
  return texts.get(graph) as string;
}

type JobContext = Pick<Setup, "batch_size" | "loss" | "init_from"> & { data: JobData | undefined };

/**
 * Returns what bears on the shapes. Of a loss, that is its type alone: one for yes and no takes a single output.
 * The starting checkpoint brings its tokenizer.
 */
export function shaping(data: JobData | undefined, { loss, init_from }: Setup) {
  return { data, loss: data && loss?.type ? { type: loss.type } : undefined, init_from: data && init_from };
}

function checkQuery(text: string, job: JobContext) {
  return queryOptions({
    queryKey: ["check", text, job],
    queryFn: () => reply(api.POST("/api/validate", { body: { graph: JSON.parse(text), ...job } })),
    structuralSharing: false,
    staleTime: 5000,
    gcTime: 5000,
  });
}

/** Sends an edit before it is drawn, so that the server and the page work at the same time. */
function useHeadStart(job: JobContext): void {
  const { store } = useSession();
  useEffect(() =>
    store.subscribe(({ history }, before) => {
      const text = textOf(history.present);
      if (text !== textOf(before.history.present) && !queryClient.isFetching({ queryKey: ["check"] }))
        void queryClient.prefetchQuery(checkQuery(text, job));
    }),
  );
}

/** Returns the canvas's report. An edit is sent at once, or the last of those that gather while a report is awaited. */
export function useLiveCheck(data: JobData | undefined, setup: Setup): Check {
  const latest = textOf(useGraph());
  const job = { batch_size: setup.batch_size, ...shaping(data, setup) };
  const { path, block } = useScope();
  const [asked, setAsked] = useState(latest);
  useHeadStart(job);
  const query = useQuery({
    ...checkQuery(asked, job),
    placeholderData: keepPreviousData,
    refetchInterval: ({ state }) => state.error instanceof ApiError && !state.error.status && RECONNECT_MS,
  });
  const { data: report, isPlaceholderData, isFetching, error, refetch } = query;
  if (!isFetching && asked !== latest) setAsked(latest);
  const findings = useMemo(() => findingsIn(report, { path, block }), [report, path, block]);
  return useMemo(() => {
    const describes = (graph: Graph) => !isPlaceholderData && textOf(graph) === asked;
    return { report, findings, describes, error, retry: () => refetch() };
  }, [report, findings, asked, isPlaceholderData, error, refetch]);
}

/**
 * Returns the report on another document, such as an old version, with the chosen data bound as it is on the
 * canvas.
 */
export function useCheckOf(graph: Graph, data: JobData | undefined, setup: Setup) {
  return useQuery(checkQuery(textOf(graph), { batch_size: setup.batch_size, ...shaping(data, setup) }));
}

export const CheckContext = createContext<Check | null>(null);

export function useCheck(): Check {
  return use(CheckContext) as Check;
}
