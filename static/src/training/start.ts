/** Reads the checkpoint that a model's next run starts from, which the server keeps with the model. */

import { queryOptions } from "@tanstack/react-query";
import { api, reply } from "../api/client";
import { queryClient } from "../api/queries";
import type { JobRequest } from "../api/types";

/** Reads the starting checkpoint under the checkpoints' key, since it tells whether the model has any. */
export function startQuery(model_id: number) {
  return queryOptions({
    queryKey: ["checkpoints", { startOf: model_id }],
    queryFn: () => reply(api.GET("/api/models/{model_id}/start", { params: { path: { model_id } } })),
  });
}

export async function keepStart(model_id: number, init_from: Required<JobRequest>["init_from"]) {
  const kept = await reply(
    api.PUT("/api/models/{model_id}/start", { params: { path: { model_id } }, body: { init_from } }),
  );
  const { queryKey } = startQuery(model_id);
  // A read that is under way may be from before the change.
  await queryClient.cancelQueries({ queryKey });
  queryClient.setQueryData(queryKey, kept);
}
