/** Keeps a job's rates by layer in step with the canvas. */

import { useEffect } from "react";
import { hasPath, movedPath } from "../document/paths";
import { useGraph, useSession } from "../editor/session";
import { amend, type Setup, useSetup } from "./setup";

/** Moves a layer's rates along when it is renamed or regrouped. */
export function useRatesFollowing(): void {
  const { model, store } = useSession();
  useEffect(
    () =>
      store.subscribe(({ history: { present } }, { history: { present: before } }) => {
        if (present === before) return;
        amend(model, ({ param_groups = {}, model_version }) => {
          const moves = Object.entries(param_groups).flatMap(([path, group]) => {
            const to = movedPath(before, present, path);
            return to === path ? [] : { path, to, group };
          });
          if (moves.length === 0 || model_version) return undefined;
          const followed = { ...param_groups };
          for (const { path } of moves) delete followed[path];
          for (const { to, group } of moves) followed[to] = group;
          return { param_groups: followed };
        });
      }),
    [model, store],
  );
}

/** Returns the rates of the layers that will train. Those of a deleted layer stay in the setup, for an undo. */
export function useRates(): Setup["param_groups"] {
  const [{ param_groups, model_version }] = useSetup();
  const graph = useGraph();
  if (!param_groups || model_version) return param_groups;
  return Object.fromEntries(Object.entries(param_groups).filter(([path]) => hasPath(graph, path)));
}
