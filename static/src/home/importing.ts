import { refresh } from "../api/queries";
import type { Checkpoint, Model } from "../api/types";
import { upload } from "../api/upload";
import { navigate } from "../shell/address";

interface Imported {
  model: Model;
  checkpoint: Checkpoint | null;
}

export async function importModel(file: File, onProgress?: (fraction: number) => void): Promise<Imported> {
  const imported = await upload<Imported>("/models/import", [file], { onProgress });
  void refresh("models", "checkpoints");
  return imported;
}

export function openImported({ model, checkpoint }: Imported): void {
  navigate(`/models/${model.id}${checkpoint ? "/checkpoints" : ""}`);
}
