/** Keeps copied layers in the browser's storage, where every tab and model finds them. */

import { readLocalStorageValue } from "@mantine/hooks";
import { copy, type Fragment, type Paste } from "../../document/fragments";
import { isGraph, isSource } from "../../document/graph";
import { boundsOf, NODE } from "../../document/layout";
import { reveal, topOfView } from "../canvas/view";
import { openDesign, type Workspace } from "../workspace";

const KEY = "layersmith:clipboard";

function selectionAsFragment({ session }: Workspace): Fragment {
  const { block, steps } = session.scope;
  return copy(
    session.graph,
    block,
    session.selection,
    steps.map(({ layer }) => layer),
  );
}

export function copySelection(workspace: Workspace): void {
  localStorage.setItem(KEY, JSON.stringify(selectionAsFragment(workspace)));
}

export function copied(): Fragment | undefined {
  const stored = readLocalStorageValue({ key: KEY });
  return isGraph(stored) ? stored : undefined;
}

function place(workspace: Workspace, paste: Paste): void {
  const { session } = workspace;
  const added = session.edit({ kind: "paste", ...paste });
  session.select(added);
  openDesign(workspace);
  reveal(workspace, added.at(-1));
}

export function paste(workspace: Workspace, fragment = copied()): void {
  if (fragment)
    place(workspace, { fragment, after: workspace.session.selected.at(-1)?.name, at: topOfView(workspace) });
}

export function duplicate(workspace: Workspace): void {
  paste(workspace, selectionAsFragment(workspace));
}

/** Adds a parallel branch with the same weights. */
export function twin(workspace: Workspace): void {
  const { session, check } = workspace;
  const { x, y, width } = boundsOf(session.selected);
  const twins = session.selected
    .filter(
      (layer) =>
        !isSource(layer) && (layer.share != null || check.findings.get(layer.name)?.parameters.length),
    )
    .map(({ name }) => name);
  place(workspace, {
    fragment: selectionAsFragment(workspace),
    at: [x + (width - NODE.width) / 2, y],
    twins,
  });
}
