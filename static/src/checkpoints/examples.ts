/** Reads rows of the training data to try a checkpoint on. */

import { queryOptions } from "@tanstack/react-query";
import { api, reply } from "../api/client";
import { datasetQuery, queryClient, rowsQuery, UNCHANGING } from "../api/queries";

export const historyQuery = (id: number, series?: number) =>
  queryOptions({
    queryKey: ["history", id, series],
    queryFn: () =>
      reply(
        api.GET("/api/checkpoints/{ref}/history", {
          params: { path: { ref: String(id) }, query: { series } },
        }),
      ),
    ...UNCHANGING,
  });

export async function randomRow(datasetId: number) {
  const { rows } = await queryClient.fetchQuery(datasetQuery(datasetId));
  const offset = Math.floor(Math.random() * rows);
  return (await queryClient.fetchQuery(rowsQuery(datasetId, { limit: 1, offset }))).items;
}
