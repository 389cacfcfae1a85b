import { useMutation } from "@tanstack/react-query";
import { api, reply } from "../api/client";
import { refresh } from "../api/queries";
import type { Template } from "../api/types";
import { EMPTY_GRAPH } from "../document/graph";
import { navigate } from "../shell/address";
import { notifyFailure } from "../shell/dialogs";
import { replaceSetup, type Setup } from "../training/setup";

export const BLANK: Omit<Template, "group"> = {
  name: "",
  title: "Empty canvas",
  description: "Draw a network of your own, layer by layer.",
  graph: EMPTY_GRAPH,
};

interface NewModel {
  name: string;
  graph: Template["graph"];
  setup?: Setup;
  notes?: string[];
}

/** Makes a model and opens it: at its job form if it comes with both layers and data. */
export async function createModel({ name, graph, setup, notes = [] }: NewModel): Promise<void> {
  const model = await reply(api.POST("/api/models", { body: { name, graph } }));
  if (setup) replaceSetup(model, setup, notes);
  navigate(`/models/${model.id}${setup && graph !== EMPTY_GRAPH ? "/train" : ""}`);
  void refresh("models");
}

export function useNewModel() {
  return useMutation({ mutationFn: createModel, onError: notifyFailure("The model could not be made") });
}
