/** Makes the requests that save one model. Each has a deadline, since one that hung would hold up all the rest. */

import { ApiError, api, reply } from "../../api/client";
import type { Model } from "../../api/types";
import type { Draft } from "./drafts";

const FIRST_DEADLINE_MS = 10_000;
const MAX_DEADLINE_MS = 80_000;

export function hasStatus(error: unknown, status: number): boolean {
  return error instanceof ApiError && error.status === status;
}

export class ModelRequests {
  private deadline = FIRST_DEADLINE_MS;
  private readonly params;

  constructor(private readonly model: Model) {
    this.params = { path: { model_id: model.id } };
  }

  async latest(): Promise<Model> {
    const latest = await this.timed((options) => reply(api.GET("/api/models/{model_id}", options)));
    // The address may now serve another data folder, where this id is another model's.
    if (latest.created_at !== this.model.created_at) throw new ApiError("This model is gone.", 404);
    return latest;
  }

  save(body: Draft): Promise<Model> {
    return this.timed((options) => reply(api.PUT("/api/models/{model_id}", { ...options, body })));
  }

  /** Keeps a graph in History. Returns its version there, and the model as it is now. */
  setAside(graph: Model["graph"]) {
    return this.timed((options) =>
      reply(api.POST("/api/models/{model_id}/versions", { ...options, body: { graph } })),
    );
  }

  private async timed<T>(
    request: (options: { params: ModelRequests["params"]; signal: AbortSignal }) => Promise<T>,
  ): Promise<T> {
    const signal = AbortSignal.timeout(this.deadline);
    try {
      return await request({ params: this.params, signal });
    } catch (error) {
      if (!signal.aborted) throw error;
      const seconds = this.deadline / 1000;
      // A large document on a slow line must get through in the end.
      this.deadline = Math.min(2 * this.deadline, MAX_DEADLINE_MS);
      throw new ApiError(`The server gave no answer in ${seconds} seconds.`);
    }
  }
}
