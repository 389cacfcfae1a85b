/** Reads sweeps, which the page calls searches. */

import { keepPreviousData, queryOptions } from "@tanstack/react-query";
import { api, reply } from "../api/client";
import { everything, type QueryOf, TRAINING_POLL_MS } from "../api/queries";
import type { components } from "../api/schema";
import { isActive } from "../api/types";

export type Sweep = components["schemas"]["Sweep"];
export type SweepRequest = components["schemas"]["SweepRequest"];
export type Trial = components["schemas"]["Trial"];

/** A program, another tab or a trial's own page can set a search going, so one at rest is read now and then too. */
const RESTING_POLL_MS = 10_000;

export const ofSweep = (sweep_id: number) => ({ params: { path: { sweep_id } } });

export const sweepsQuery = (query: QueryOf<"/api/sweeps">) =>
  queryOptions({
    queryKey: ["sweeps", query],
    queryFn: () => reply(api.GET("/api/sweeps", { params: { query } })),
    placeholderData: keepPreviousData,
    refetchInterval: ({ state }) => (state.data?.items.some(isActive) ? TRAINING_POLL_MS : RESTING_POLL_MS),
  });

export const allSweepsQuery = (filter: QueryOf<"/api/sweeps">) =>
  queryOptions({
    queryKey: ["sweeps", "all", filter],
    queryFn: () =>
      everything(({ query }) => api.GET("/api/sweeps", { params: { query: { ...filter, ...query } } })),
    refetchInterval: ({ state }) => (state.data?.some(isActive) ? TRAINING_POLL_MS : RESTING_POLL_MS),
  });

/** Reads a sweep and then its trials, so that one that has ended is never shown with trials from before its end. */
export const sweepQuery = (sweep_id: number) =>
  queryOptions({
    queryKey: ["sweeps", sweep_id],
    async queryFn() {
      const sweep = await reply(api.GET("/api/sweeps/{sweep_id}", ofSweep(sweep_id)));
      const trials = await everything(({ query }) =>
        api.GET("/api/sweeps/{sweep_id}/trials", { params: { path: { sweep_id }, query } }),
      );
      return { sweep, trials };
    },
    refetchInterval: ({ state: { data, error } }) =>
      !error && (data && isActive(data.sweep) ? TRAINING_POLL_MS : RESTING_POLL_MS),
  });

/**
 * Reads the settings' importance. `scored` is the number of trials with a score; only another one changes the
 * answer.
 */
export const importanceQuery = (sweep_id: number, scored: number) =>
  queryOptions({
    queryKey: ["sweep importance", sweep_id, scored],
    queryFn: () => reply(api.GET("/api/sweeps/{sweep_id}/importance", ofSweep(sweep_id))),
    placeholderData: keepPreviousData,
  });
