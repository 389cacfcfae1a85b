/** Keeps which settings are marked for a search. The marks are part of the model's setup, and kept with it. */

import { useQuery } from "@tanstack/react-query";
import { useMemo } from "react";
import { datasetQuery, jobOptionsQuery } from "../../api/queries";
import { useKinds } from "../../editor/catalogue";
import { useGraph } from "../../editor/session";
import { withSetting } from "../../shell/SettingField";
import { useSetup } from "../../training/setup";
import type { Dimension, Space } from "../space";
import { defaultDimension } from "./defaultDimensions";
import { argHyperparameters, type Hyperparameters, trainingHyperparameters } from "./hyperparameters";

export interface Marks {
  hyperparameters: Hyperparameters;
  /**
   * Holds the marks. One rests while its setting is gone, so that it comes back with a redo or the earlier
   * optimizer.
   */
  space: Space;
  set: (path: string, dimension: Dimension | undefined) => void;
  mark: (...paths: string[]) => void;
}

export function useMarks(): Marks {
  const [setup, change] = useSetup();
  const graph = useGraph();
  const kinds = useKinds(graph).all;
  const options = useQuery(jobOptionsQuery).data;
  const dataset = useQuery({
    ...datasetQuery(setup.data?.dataset_id ?? 0),
    enabled: !!setup.data,
    refetchOnMount: false,
  }).data;
  const hyperparameters = useMemo(
    () =>
      new Map([
        ...(options ? trainingHyperparameters(setup, options, dataset, graph) : []),
        ...argHyperparameters(graph, setup.args, kinds),
      ]),
    [setup, options, dataset, graph, kinds],
  );
  const all = setup.search?.space ?? {};
  const store = (space: Space) => change({ search: { ...setup.search, space } });
  const proposed = (path: string) => {
    const hyperparameter = hyperparameters.get(path);
    return hyperparameter ? [[path, defaultDimension(hyperparameter)]] : [];
  };
  return {
    hyperparameters,
    space: Object.fromEntries(Object.entries(all).filter(([path]) => hyperparameters.has(path))),
    set: (path, dimension) => store(withSetting(all, path, dimension)),
    mark: (...paths) => store({ ...all, ...Object.fromEntries(paths.flatMap(proposed)) }),
  };
}
