/** Follows an import, which goes on in the background once the files have arrived. */

import { api, reply } from "../api/client";
import type { MultipartForm } from "../api/curl";
import { datasetQuery, IMPORT_POLL_MS, queryClient, refresh } from "../api/queries";
import type { Dataset, Sample } from "../api/types";
import { upload } from "../api/upload";

export async function deleteDataset(dataset_id: number): Promise<void> {
  await reply(api.DELETE("/api/datasets/{dataset_id}", { params: { path: { dataset_id } } }));
}

/** Returns the dataset once it is ready. One that fails or is called off is removed, and the cause is thrown. */
export async function imported(
  started: Dataset,
  onProgress: (done: number) => void,
  signal?: AbortSignal,
): Promise<Dataset> {
  let dataset = started;
  while (dataset.status === "importing" && !signal?.aborted) {
    onProgress(dataset.progress ?? 0);
    await new Promise((resolve) => setTimeout(resolve, IMPORT_POLL_MS));
    dataset = await queryClient.fetchQuery(datasetQuery(dataset.id));
  }
  if (dataset.status !== "ready") {
    await deleteDataset(dataset.id);
    queryClient.removeQueries(datasetQuery(dataset.id));
  }
  await refresh("datasets");
  if (dataset.status !== "ready") throw new Error(dataset.error ?? "The import was cancelled.");
  return dataset;
}

export interface Stage {
  label: string;
  done: number;
}

/** Uploads files to a path that imports them, and returns the dataset once it is ready. */
export async function importFiles(
  path: string,
  files: File[],
  form: MultipartForm | undefined,
  onStage: (stage: Stage) => void,
  signal: AbortSignal,
): Promise<Dataset> {
  const reading = (done: number) => onStage({ label: "Reading the files", done });
  const onProgress = (done: number) => (done < 1 ? onStage({ label: "Uploading", done }) : reading(0));
  onProgress(0);
  const started = await upload<Dataset>(path, files, { form: { ...form, wait: 1 }, onProgress, signal });
  return imported(started, reading, signal);
}

export async function addSample({ name }: Sample, onProgress: (done: number) => void): Promise<Dataset> {
  onProgress(0);
  return imported(
    await reply(api.POST("/api/datasets/samples/{name}", { params: { path: { name } } })),
    onProgress,
  );
}
