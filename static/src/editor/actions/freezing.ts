/** Freezes and unfreezes the selection. */

import { frozenAround, isFrozen } from "../../document/freezing";
import type { Layer } from "../../document/graph";
import type { Check } from "../report";
import type { Workspace } from "../workspace";

/** Returns whether a layer has weights. A frozen one always counts, so that a faulty layer can be unfrozen. */
export function hasWeights({ findings }: Check, layer: Layer): boolean {
  return isFrozen(layer) || layer.share != null || !!findings.get(layer.name)?.parameters.length;
}

export function freezable({ session, check }: Workspace): Layer[] {
  return frozenAround(session.scope) ? [] : session.selected.filter((layer) => hasWeights(check, layer));
}

export function toggleFrozen(workspace: Workspace): void {
  const layers = freezable(workspace);
  const frozen = !layers.every(isFrozen);
  workspace.session.edit(layers.map(({ name }) => ({ kind: "freeze", name, frozen })));
}
