import { columnsOf } from "./columns";
import type { Reply } from "./description";
import { loadDescription, loadSession } from "./loading";
import { Model } from "./model";
import { showFailure, showLoading, showPage } from "./page";

/** A page of one's own has no such element, and only calls `predict`. */
const root = document.getElementById("layersmith-demo");

const loading = loadDescription().then(async (description) => {
  const onProgress = (share: number) => root && showLoading(root, description.name, share);
  onProgress(0);
  return new Model(description, await loadSession(description.parts, onProgress));
});

if (root) loading.then((model) => showPage(root, model)).catch((error) => showFailure(root, error));

/** Returns the predictions and warnings for some rows, as the server's `predict` does. */
export async function predict(rows: readonly object[]): Promise<Reply> {
  if (!Array.isArray(rows)) throw new Error("predict takes an array of rows, each an object of columns.");
  const model = await loading;
  return model.predict(columnsOf(model.description.inputs, rows));
}
