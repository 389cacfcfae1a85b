/** Turns a backbone into a model that is open in the editor. */

import { queryOptions } from "@tanstack/react-query";
import { api, reply } from "../api/client";
import { IMPORT_POLL_MS } from "../api/queries";
import type { Reply, SuggestionRequest } from "../api/types";
import { createModel } from "../home/newModel";
import { formatCompact, formatNumber } from "../shell/format";

export type Backbone = Reply<"/api/backbones/{name}">;

/** Reads the backbones under the checkpoints' key, since a backbone goes when its checkpoint does. */
export const backbonesQuery = queryOptions({
  queryKey: ["checkpoints", { of: "backbones" }],
  queryFn: async () => (await reply(api.GET("/api/backbones"))).items,
  refetchInterval: ({ state }) => state.data?.some(({ status }) => status === "fetching") && IMPORT_POLL_MS,
});

export function factsOf({ parameter_count, licence, rows_per_second, takes }: Backbone): string {
  const speed = `about ${formatNumber(rows_per_second)} ${takes}s a second here`;
  return `${formatCompact(parameter_count)} parameters · ${licence} licence · ${speed}`;
}

export function startFrom({ title, graph, job }: Backbone): Promise<void> {
  const notes = [`${title} is frozen, and its new head will fit the images that you choose.`];
  return createModel({ name: `${title} with a new head`, graph, setup: job ?? {}, notes });
}

export async function startWithData(
  name: string,
  wish: SuggestionRequest,
  backbone: Backbone,
): Promise<void> {
  const body = { ...wish, backbone: backbone.name };
  const { graph, job, reasons } = await reply(api.POST("/api/suggestions", { body }));
  await createModel({ name, graph, setup: job, notes: reasons });
}
