import { notifications } from "@mantine/notifications";
import { refresh } from "../api/queries";
import type { Checkpoint, Model } from "../api/types";
import { upload } from "../api/upload";
import { navigate } from "../shell/address";
import { notifyFailure } from "../shell/dialogs";

interface Imported {
  model: Model;
  checkpoint: Checkpoint | null;
}

/** PyTorch's pickles and ONNX's separate weights are among them, since their refusals say what to do. */
export function isModelFile({ name }: File): boolean {
  return /\.(onnx([._]data)?|safetensors|pt|pth|ckpt)$/i.test(name);
}

export async function importModel(files: File[], onProgress?: (fraction: number) => void): Promise<Imported> {
  const imported = await upload<Imported>("/models/import", files, { onProgress });
  void refresh("models", "checkpoints");
  return imported;
}

export function openImported({ model, checkpoint }: Imported): void {
  navigate(`/models/${model.id}${checkpoint ? "/checkpoints" : ""}`);
}

/** For a drop, which has no button to show its progress on. */
export function importDropped(files: File[]): Promise<void> {
  const name = (files.find((file) => /\.onnx$/i.test(file.name)) ?? files.find(isModelFile))?.name;
  const waiting = notifications.show({ loading: true, message: `Importing ${name}…`, autoClose: false });
  return importModel(files)
    .then(openImported, notifyFailure(`${name} cannot be imported`))
    .finally(() => notifications.hide(waiting));
}
