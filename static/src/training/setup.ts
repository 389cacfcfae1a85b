/**
 * Keeps the job that a model will next be trained with. It is remembered in the browser, for each model, but
 * for its starting checkpoint: that only waits here until the server has it.
 */

import { useMutation, useQuery } from "@tanstack/react-query";
import { useEffect, useMemo } from "react";
import { create } from "zustand";
import { persist } from "zustand/middleware";
import { ApiError } from "../api/client";
import { jobsQuery, queryClient } from "../api/queries";
import type { Dataset, Job, JobData, JobRequest, Model } from "../api/types";
import { storageKey, useSession } from "../editor/session";
import type { SearchPlan } from "../sweeps/form/request";
import { taskView } from "../tasks/registry";
import { keepStart, startQuery } from "./start";

/** Holds a job in the making. What it leaves out takes the server's default. */
export type Setup = Partial<Omit<JobRequest, "model_id">> & {
  /** Says where these settings came from, in sentences. */
  notes?: string[];
  search?: SearchPlan;
  /** Tells whether frozen weights are meant to stay random, as for random features. */
  allowsRandomFrozen?: boolean;
};

const RETRY_DELAY_MS = 3000;
const START_NOTE = "Training starts from a checkpoint’s weights. To start afresh, clear Starting weights.";

const SETTINGS = [
  "args",
  "data",
  "epochs",
  "batch_size",
  "micro_batches",
  "folds",
  "seed",
  "shuffle",
  "length_buckets",
  "calibrate",
  "device",
  "precision",
  "replicas",
  "optimizer",
  "loss",
  "loss_weight",
  "schedule",
  "clipping",
  "averaging",
  "param_groups",
  "early_stopping",
  "augmentation",
  "freeze",
  "monitor",
  "init_from",
] as const satisfies (keyof JobRequest)[];

const useSetups = create(persist<Record<string, Setup>>(() => ({}), { name: "layersmith:jobs" }));

// Without this, a tab would store its stale copy of every other model's job.
addEventListener("storage", ({ key }) => key === "layersmith:jobs" && useSetups.persist.rehydrate());

/** Changes a model's next job. An `init_from` of null chooses fresh weights. */
export function choose(model: Model, change: Setup): void {
  const key = storageKey(model, "setup");
  useSetups.setState((setups) => ({ [key]: { ...setups[key], ...change } }));
}

/** Replaces all the settings that the model's form holds. */
export function replaceSetup(model: Model, setup: Setup, notes: string[]): void {
  const key = storageKey(model, "setup");
  const allowsRandomFrozen = useSetups.getState()[key]?.allowsRandomFrozen;
  useSetups.setState({ [key]: { ...setup, init_from: setup.init_from ?? null, allowsRandomFrozen, notes } });
}

/** Returns the choice of other data, without the settings that only suited the old. */
export function dataChoice(dataset: Dataset | null, target: string | null = null): Setup {
  const data = dataset ? { dataset_id: dataset.id, target: target ?? undefined } : undefined;
  return { data, loss: undefined, monitor: undefined, augmentation: undefined, notes: undefined };
}

function settingsOf(job: Job | NonNullable<Model["job"]>): Setup {
  return Object.fromEntries(SETTINGS.map((key) => [key, job[key]]));
}

/** Returns the settings that a model came with. Only one that was made from a trial has any. */
export function ownSetup({ job }: Model): Setup {
  return job ? settingsOf(job) : {};
}

/** Returns the request that trains exactly this job again. */
export function requestOf(job: Job): JobRequest {
  return {
    model_id: job.model_id,
    model_version: job.model_version,
    replaces: job.replaces ?? undefined,
    ...settingsOf(job),
  } as JobRequest;
}

/**
 * Returns a job's settings, less what the server worked out from the others: that must follow them when they
 * change.
 */
export function setupOf(job: Job): Setup {
  const setup = structuredClone(settingsOf(job));
  // The schedule was fitted to the epochs that the job had before it was trained longer.
  const epochs = job.extensions[0]?.old_epochs ?? job.epochs;
  const steps = epochs * job.steps_per_epoch;
  const derived: Record<string, unknown[]> = {
    T_max: [epochs, steps],
    total_steps: [steps],
    max_lr: [job.optimizer.lr],
  };
  for (const [key, values] of Object.entries(derived)) {
    if (values.includes(setup.schedule?.[key])) delete setup.schedule?.[key];
  }
  return setup;
}

/**
 * Returns the latest run's settings. A trial's were drawn, not chosen: only a search's first has those that
 * it was given.
 */
function latestSetup(jobs: Job[] = []): Setup | undefined {
  const latest = jobs.find(({ sweep_id }) => sweep_id === null) ?? jobs.at(-1);
  return latest && setupOf(latest);
}

/** Stores a change along with the settings that were shown, less the start, which may have come from the server. */
function change(model: Model, { init_from: _, ...shown }: Setup, changed: Setup): void {
  choose(model, { ...shown, ...changed });
}

/** Returns whether some checkpoint, now or when a run ends, has weights under the names of the model's layers. */
export function hasWeights(model: Model): boolean {
  const kept = queryClient.getQueryData(startQuery(model.id).queryKey);
  const waiting = useSetups.getState()[storageKey(model, "setup")]?.init_from;
  const jobs = queryClient.getQueryData(jobsQuery(model.id).queryKey);
  return Boolean(waiting || kept?.init_from || kept?.has_checkpoints || jobs?.length);
}

/** Hands the server the start that was chosen here, and tries again while it cannot be reached. */
export function useKeptStart(): void {
  const { model } = useSession();
  const key = storageKey(model, "setup");
  const waiting = JSON.stringify(useSetups((setups) => setups[key]?.init_from));
  const { mutate } = useMutation({
    scope: { id: key },
    mutationFn: (text: string) => keepStart(model.id, JSON.parse(text)),
    retry: (_, error) => error instanceof ApiError && (error.status ?? 500) >= 500,
    retryDelay: RETRY_DELAY_MS,
    onSuccess(_, text) {
      if (JSON.stringify(useSetups.getState()[key]?.init_from) === text)
        choose(model, { init_from: undefined });
    },
  });
  useEffect(() => {
    if (waiting !== undefined) mutate(waiting);
  }, [waiting, mutate]);
}

/** Returns what was chosen in this browser, else what the model's latest run used, else what it came with. */
export function useSetup(): [Setup, (change: Setup) => void] {
  const { model } = useSession();
  const latest = useQuery({ ...jobsQuery(model.id), select: latestSetup, refetchOnMount: false }).data;
  const chosen = useSetups((setups) => setups[storageKey(model, "setup")]);
  const kept = useQuery({ ...startQuery(model.id), refetchOnMount: false }).data?.init_from;
  const setup = useMemo(() => {
    const init_from = (chosen?.init_from === undefined ? kept : chosen.init_from) ?? undefined;
    const own = { ...ownSetup(model), ...(init_from && { notes: [START_NOTE] }) };
    return { ...(chosen ?? latest ?? own), init_from };
  }, [chosen, latest, model, kept]);
  return [setup, (changed) => change(model, setup, changed)];
}

/** Changes the setup from outside the form. */
export function amend(model: Model, amended: (setup: Setup) => Setup | undefined): void {
  const jobs = queryClient.getQueryData(jobsQuery(model.id).queryKey);
  const setup = useSetups.getState()[storageKey(model, "setup")] ?? latestSetup(jobs) ?? ownSetup(model);
  const changed = amended(setup);
  if (changed) change(model, setup, changed);
}

/** Returns the data, once it says what to learn. */
export function jobData({ data }: Setup): JobData | undefined {
  const heads = data?.targets ? Object.values(data.targets) : [data];
  const isSet = heads.every((head) => head?.target?.length || taskView(head?.task).hasNoTarget);
  return isSet && heads.length > 0 ? data : undefined;
}

export function jobRequest(
  { notes: _, search: __, allowsRandomFrozen, ...setup }: Setup,
  data: JobData,
  model_id: number,
): JobRequest {
  return { model_id, ...setup, data, frozen_must_load: !allowsRandomFrozen };
}
