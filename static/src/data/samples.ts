import { api, reply } from "../api/client";
import { refresh } from "../api/queries";
import type { Dataset, Sample } from "../api/types";

export async function addSample({ name }: Sample): Promise<Dataset> {
  const dataset = await reply(api.POST("/api/datasets/samples/{name}", { params: { path: { name } } }));
  await refresh("datasets");
  return dataset;
}
