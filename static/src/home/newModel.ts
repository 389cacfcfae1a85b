import { useMutation } from "@tanstack/react-query";
import { navigate } from "wouter/use-hash-location";
import { api, reply } from "../api/client";
import { refresh } from "../api/queries";
import type { Dataset, Template } from "../api/types";
import { EMPTY_GRAPH } from "../document/graph";
import { notifyFailure } from "../shell/dialogs";
import { choose, dataChoice } from "../training/setup";

export const BLANK: Template = {
  name: "",
  title: "Empty canvas",
  description: "Draw a network of your own, layer by layer.",
  graph: EMPTY_GRAPH,
};

interface NewModel {
  name: string;
  graph: Template["graph"];
  data?: { dataset: Dataset; target: string | null };
}

/** Makes a model and opens it: at its training form if it comes with both layers and data. */
export async function createModel({ name, graph, data }: NewModel): Promise<void> {
  const model = await reply(api.POST("/api/models", { body: { name, graph } }));
  if (data) choose(model, dataChoice(data.dataset, data.target));
  navigate(`/models/${model.id}${data && graph !== EMPTY_GRAPH ? "/train" : ""}`);
  void refresh("models");
}

export function useNewModel() {
  return useMutation({ mutationFn: createModel, onError: notifyFailure("The model could not be made") });
}
