import { notifications } from "@mantine/notifications";
import { refresh } from "../api/queries";
import type { Checkpoint, Model } from "../api/types";
import { upload } from "../api/upload";
import { navigate } from "../shell/address";
import { notifyFailure } from "../shell/dialogs";
import { isModelJson } from "./modelJson";

interface Imported {
  model: Model;
  checkpoint: Checkpoint | null;
}

/**
 * Returns whether a file is a model's. Other frameworks' files and ONNX's separate weights count, since their
 * refusals say what to do.
 */
export function isModelFile({ name }: File): boolean {
  return /\.(onnx([._]data)?|safetensors|pt|pth|ckpt|keras|h5|hdf5|pb|tflite)$/i.test(name);
}

/** JSON larger than this is data, and is not read in the page. */
const MAX_DOCUMENT_BYTES = 16 << 20;

/** Returns whether dropped files are to be imported as a model, and not as a dataset. */
export async function holdModel(files: File[]): Promise<boolean> {
  const [first, ...others] = files;
  if (first && others.length === 0 && /\.json$/i.test(first.name) && first.size <= MAX_DOCUMENT_BYTES)
    return first.text().then(isModelJson, () => false);
  if (first && others.length === 0 && /\.zip$/i.test(first.name))
    return isZippedModel(first).catch(() => false);
  return files.some(isModelFile);
}

/** A zip ends with the list of its files, and a model has few. */
const ZIP_LISTING_BYTES = 1 << 16;

async function isZippedModel(zip: File): Promise<boolean> {
  const listing = await zip.slice(-ZIP_LISTING_BYTES).text();
  return listing.includes("config.json") && listing.includes(".safetensors");
}

export async function importModel(files: File[], onProgress?: (fraction: number) => void): Promise<Imported> {
  const imported = await upload<Imported>("/models/import", files, { onProgress });
  void refresh("models", "checkpoints");
  return imported;
}

export function openImported({ model, checkpoint }: Imported): void {
  navigate(`/models/${model.id}${checkpoint ? "/checkpoints" : ""}`);
}

/** Imports a dropped model, which has no button to show its progress on. */
export function importDropped(files: File[]): Promise<void> {
  const name = (files.find((file) => /\.onnx$/i.test(file.name)) ?? files.find(isModelFile) ?? files[0])
    ?.name;
  const waiting = notifications.show({ loading: true, message: `Importing ${name}…`, autoClose: false });
  return importModel(files)
    .then(openImported, notifyFailure(`${name} cannot be imported`))
    .finally(() => notifications.hide(waiting));
}
