/** The data and settings that a model will next be trained with. They are remembered in the browser, for each model. */

import { useQuery } from "@tanstack/react-query";
import { create } from "zustand";
import { persist } from "zustand/middleware";
import { jobsQuery } from "../api/queries";
import type { Dataset, Job, JobData, JobRequest, Model } from "../api/types";
import { storageKey, useSession } from "../editor/session";
import { CONSTANT, SCHEDULES } from "./schedules";

export interface Setup {
  datasetId: number | null;
  target: string | null;
  exclude: string[];
  /** A number field holds text while it is empty or half typed. */
  epochs: number | string;
  batchSize: number | string;
  optimizer: string;
  rate: number | string;
  schedule: string;
  /** Empty for no early stop. */
  patience: number | string;
  startFrom: number | null;
}

const FIRST_SETUP: Setup = {
  datasetId: null,
  target: null,
  exclude: [],
  epochs: 10,
  batchSize: 64,
  optimizer: "Adam",
  rate: 0.001,
  schedule: CONSTANT,
  patience: "",
  startFrom: null,
};

const useChoices = create(persist<Record<string, Partial<Setup>>>(() => ({}), { name: "layersmith:setups" }));

export function choose(model: Model, change: Partial<Setup>): void {
  const key = storageKey(model, "setup");
  useChoices.setState((choices) => ({ [key]: { ...choices[key], ...change } }));
}

/** Text cannot feed a network, so such columns start in “Leave out”. */
export function dataChoice(dataset: Dataset | null, target: string | null = null): Partial<Setup> {
  const exclude = dataset?.columns.filter(({ type }) => type === "text").map(({ name }) => name) ?? [];
  return { datasetId: dataset?.id ?? null, target, exclude };
}

function setupOf({ data, epochs, batch_size, optimizer, schedule, early_stopping }: Job): Partial<Setup> {
  return {
    datasetId: data.dataset_id,
    target: typeof data.target === "string" ? data.target : null,
    exclude: data.exclude ?? [],
    epochs,
    batchSize: batch_size,
    optimizer: String(optimizer.type),
    rate: Number(optimizer.lr),
    schedule: String(schedule?.type ?? CONSTANT),
    patience: early_stopping ? Number(early_stopping.patience) : "",
  };
}

/** What was chosen in this browser, else what the model's latest run used, else the defaults. */
export function useSetup(): [Setup, (change: Partial<Setup>) => void] {
  const { model } = useSession();
  const latest = useQuery(jobsQuery(model.id)).data?.[0];
  const chosen = useChoices((choices) => choices[storageKey(model, "setup")]);
  return [{ ...FIRST_SETUP, ...(latest && setupOf(latest)), ...chosen }, (change) => choose(model, change)];
}

export function jobData({ datasetId, target, exclude }: Setup): JobData | undefined {
  if (datasetId === null || target === null) return undefined;
  return { dataset_id: datasetId, target, exclude: exclude.filter((column) => column !== target) };
}

export function jobSettings(setup: Setup): Partial<JobRequest> {
  const { epochs, batchSize, optimizer, rate, schedule, patience, startFrom } = setup;
  const scheduling = SCHEDULES[schedule]?.settings?.({ epochs: Number(epochs), optimizer });
  return {
    epochs: Number(epochs),
    batch_size: Number(batchSize),
    optimizer: { type: optimizer, lr: Number(rate) },
    ...(schedule !== CONSTANT && { schedule: { type: schedule, ...scheduling } }),
    ...(patience !== "" && { early_stopping: { patience: Number(patience) } }),
    ...(startFrom !== null && { init_from: { checkpoint: startFrom } }),
  };
}
