/** Puts layers on the canvas, changes their type and takes them off. */

import { findLayer, type Link, linkId, linksOf, outputLayers } from "../../document/graph";
import { below, freeSpot } from "../../document/layout";
import { isLossType } from "../../document/loss";
import { centredOn, reveal, topOfView } from "../canvas/view";
import { type Kind, newLayer, startingConfig } from "../catalogue";
import { pick } from "../commands/picking";
import { openDesign, type Workspace } from "../workspace";

/** Holds a point of the screen, with the link that is there or the output that the layer is to read. */
interface Drop {
  x: number;
  y: number;
  link?: Link;
  reading?: string;
}

/** Returns whether a kind can be added here. A block cannot hold itself, or one that it is inside. */
export function isOffered({ session }: Workspace, kind: Kind): boolean {
  return session.scope.steps.every(({ block }) => block !== kind.type);
}

export function selectedLinks({ session }: Workspace): Link[] {
  return linksOf(session.scope.body).filter((link) => session.selection.includes(linkId(link)));
}

/** Adds a layer where it is dropped, or else on the selected link, after the selected layer or after the output. */
export function addLayer(workspace: Workspace, kind: Kind | undefined, drop?: Drop): void {
  if (!kind) return;
  const { session } = workspace;
  const { body } = session.scope;
  const layer = newLayer(body, kind);
  const reads = kind.max_inputs !== 0;
  const link = drop ? drop.link : selectedLinks(workspace)[0];
  const anchor = session.selected.at(-1) ?? findLayer(body, outputLayers(body)[0]);
  const branches = isLossType(kind.type);
  if (link && reads && !branches) {
    session.edit({ kind: "splice", layer, link });
  } else if (drop) {
    const inputs = drop.reading && reads ? [drop.reading] : [];
    session.edit({
      kind: "add",
      layer: { ...layer, inputs, position: centredOn(workspace, drop.x, drop.y) },
    });
  } else if (anchor && branches) {
    // Nothing that predicts may read it, so it starts a branch.
    const position = freeSpot(
      body,
      reads ? below(body, anchor.name) : (anchor.position ?? topOfView(workspace)),
    );
    session.edit({ kind: "add", layer: { ...layer, inputs: reads ? [anchor.name] : [], position } });
  } else if (anchor && reads) {
    session.edit({ kind: "insert", layer, after: anchor.name });
  } else {
    session.edit({ kind: "add", layer: { ...layer, position: freeSpot(body, topOfView(workspace)) } });
  }
  if (!drop) reveal(workspace, layer.name);
  session.select([layer.name]);
  openDesign(workspace);
}

export function layerChoices(workspace: Workspace, use: (kind: Kind) => void) {
  return workspace.kinds.all
    .filter((kind) => isOffered(workspace, kind))
    .map((kind) => ({ label: kind.type, detail: kind.summary, family: kind.family, run: () => use(kind) }));
}

export function pickLayer(workspace: Workspace, title: string, use: (kind: Kind) => void): void {
  pick({ title, choices: layerChoices(workspace, use) });
}

/** Changes a layer's type. It keeps its name, its links and the settings that the new type has too. */
export function changeType(workspace: Workspace): void {
  const [layer] = workspace.session.selected;
  if (!layer) return;
  pickLayer(workspace, `Change ${layer.name} to`, (kind) =>
    workspace.session.edit({
      kind: "retype",
      name: layer.name,
      type: kind.type,
      config: startingConfig(kind, layer.config),
    }),
  );
}

export function removeSelection(workspace: Workspace): void {
  const { session } = workspace;
  session.edit({
    kind: "remove",
    names: session.selected.map(({ name }) => name),
    links: selectedLinks(workspace),
  });
  session.select([]);
}
