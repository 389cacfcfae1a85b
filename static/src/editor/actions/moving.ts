/** Navigates the model, and moves layers. */

import { findLayer, type Layer, type Point } from "../../document/graph";
import { GRID, NODE, positionOf } from "../../document/layout";
import { joinPath, locate } from "../../document/scope";
import { fitTo, LAYERS_AT_OPENING, reveal } from "../canvas/view";
import type { Measure } from "../findings";
import { openDesign, type Workspace } from "../workspace";

const NUDGE = 4 * GRID;
/** Sets how little a step to the side counts against one down the flow, so that no row is skipped. */
const SIDEWAYS = 0.1;

/** Selects the layer with this dotted path, in whichever block it is. */
export function showLayer(workspace: Workspace, path: string): void {
  const place = locate(workspace.session.graph, path);
  if (!place) return;
  openDesign(workspace, place.scope);
  workspace.session.select([place.name]);
  reveal(workspace, place.name);
}

export function showOverview(workspace: Workspace, measure?: Measure): void {
  workspace.session.store.setState({ selection: [], ...(measure && { measure }) });
  openDesign(workspace);
}

export function goToChoices(workspace: Workspace) {
  const { body, path } = workspace.session.scope;
  return body.layers.map(({ name, type }) => ({
    label: name,
    detail: type,
    run: () => showLayer(workspace, joinPath(path, name)),
  }));
}

/** Puts the keyboard in one field of the selected layer's form, or in the first of its settings. */
export function focusField(workspace: Workspace, name?: string): void {
  openDesign(workspace);
  function focus(): boolean {
    const find = (selector: string) =>
      document.querySelector<HTMLInputElement>(`.inspector ${selector} input`);
    const field = name ? find(`[data-field="${name}"]`) : (find(".setting") ?? find(""));
    field?.focus();
    field?.select();
    return field !== null;
  }
  // The form may not be drawn yet.
  if (!focus()) requestAnimationFrame(focus);
}

function neighbour(layers: Layer[], from: Layer, [right, down]: Point): Layer | undefined {
  const [x, y] = positionOf(from);
  const ahead = layers
    .map((layer) => ({ layer, dx: positionOf(layer)[0] - x, dy: positionOf(layer)[1] - y }))
    .filter(({ dx, dy }) => dx * right >= NODE.width / 4 || dy * down >= NODE.height / 2);
  const cost = ({ dx, dy }: { dx: number; dy: number }) => Math.abs(dx) * SIDEWAYS + Math.abs(dy);
  return ahead.sort((a, b) => cost(a) - cost(b))[0]?.layer;
}

export function step(workspace: Workspace, direction: Point, extend = false): void {
  const { session } = workspace;
  const { body } = session.scope;
  const from = findLayer(body, session.selection.at(-1));
  const next = from ? neighbour(body.layers, from, direction) : body.layers.at(direction[1] < 0 ? -1 : 0);
  if (!next) return;
  const isRetreat = session.selection.at(-2) === next.name;
  const kept = isRetreat ? session.selection.slice(0, -1) : session.selection;
  session.select([...(extend ? kept.filter((name) => name !== next.name) : []), next.name]);
  openDesign(workspace);
  reveal(workspace, next.name);
}

export function nudge(workspace: Workspace, [right, down]: Point): void {
  const { session } = workspace;
  const positions = session.selected.map((layer): [string, Point] => {
    const [x, y] = positionOf(layer);
    return [layer.name, [x + right * NUDGE, y + down * NUDGE]];
  });
  session.edit({ kind: "move", positions }, `nudge ${session.selection}`);
  reveal(workspace, session.selection.at(-1));
}

export function tidy(workspace: Workspace): void {
  const { session } = workspace;
  session.edit({ kind: "arrange" });
  fitTo(workspace, session.scope.body.layers.slice(0, 2 * LAYERS_AT_OPENING));
  reveal(workspace, session.selection.at(-1));
}
