/** Decides which part of the canvas is in sight. */

import { getViewportForBounds } from "@xyflow/react";
import { findLayer, type Layer, type Point } from "../../document/graph";
import { boundsOf, NODE, positionOf, snap } from "../../document/layout";
import type { Workspace } from "../workspace";
import type { LayerNode } from "./cards";
import { NOTE } from "./notes";

export const MIN_ZOOM = 0.1;
/** A long model opens at this many of its first layers, at a size that can be read. */
export const LAYERS_AT_OPENING = 11;
/** Up to this many layers are all in the page, where the browser's search and a screen reader find them. */
export const MAX_DRAWN_UNSEEN = 60;

const NOTE_ROOM = 2 * NOTE.gap + NOTE.width;
/** Leaves room for the totals at the top, and the minimap on the left. */
const MARGIN = { top: 56, bottom: 40, left: 108 };
/** Sets the share of a narrow canvas that the margins at its sides may take. */
const MAX_MARGINS = 0.5;
const BREADCRUMBS_HEIGHT = 34;

export function canvasElement(): HTMLElement {
  return document.querySelector(".stage .surface") as HTMLElement;
}

export function focusCanvas(): void {
  canvasElement().focus({ preventScroll: true });
}

/** Returns how far a layer's note reaches out on its left. The padding has room only for those on the right. */
function overhang({ flow }: Workspace, { name }: Layer): number {
  return Math.max(0, -((flow.getNode(name) as LayerNode | undefined)?.data.note?.offset.x ?? 0));
}

function topMargin({ session }: Workspace): number {
  return MARGIN.top + (session.scope.block === undefined ? 0 : BREADCRUMBS_HEIGHT);
}

/** Returns margins with room for notes on the right, as far as a canvas of this width can spare it. */
function sideMargins(width: number) {
  const spared = Math.min(1, (MAX_MARGINS * width) / (MARGIN.left + NOTE_ROOM));
  return { left: spared * MARGIN.left, right: spared * NOTE_ROOM };
}

export function fitOptions(workspace: Workspace, width: number) {
  const { left, right } = sideMargins(width);
  const padding = {
    top: `${topMargin(workspace)}px`,
    right: `${right}px`,
    bottom: `${MARGIN.bottom}px`,
    left: `${left}px`,
  } as const;
  return { maxZoom: 1, padding };
}

export function fitTo(workspace: Workspace, layers: Layer[]): void {
  const { width, height } = canvasElement().getBoundingClientRect();
  const cards = boundsOf(layers);
  const x = Math.min(cards.x, ...layers.map((layer) => positionOf(layer)[0] - overhang(workspace, layer)));
  const bounds = { ...cards, x, width: cards.width + cards.x - x };
  const { maxZoom, padding } = fitOptions(workspace, width);
  void workspace.flow.setViewport(getViewportForBounds(bounds, width, height, MIN_ZOOM, maxZoom, padding));
}

export function layersInSight({ flow, session }: Workspace): Layer[] {
  const [{ x, y, zoom }, { width, height }] = [flow.getViewport(), canvasElement().getBoundingClientRect()];
  return session.scope.body.layers.filter((layer) => {
    const [left, top] = positionOf(layer);
    const [across, down] = [x + (left + NODE.width / 2) * zoom, y + (top + NODE.height / 2) * zoom];
    return across > 0 && across < width && down > 0 && down < height;
  });
}

/** Returns the position of a layer whose middle is at this point of the screen. */
export function centredOn({ flow }: Workspace, x: number, y: number): Point {
  const point = flow.screenToFlowPosition({ x, y });
  return snap(point.x - NODE.width / 2, point.y - NODE.height / 2);
}

export function topOfView(workspace: Workspace): Point {
  const { left, top, width } = canvasElement().getBoundingClientRect();
  return centredOn(workspace, left + width / 2, top + 90);
}

/** Pans no further than it takes to show a layer. */
export function reveal(workspace: Workspace, name: string | undefined): void {
  const { session, flow } = workspace;
  const layer = findLayer(session.scope.body, name);
  if (!layer) return;
  const [{ x, y, zoom }, [left, top]] = [flow.getViewport(), positionOf(layer)];
  const { width, height } = canvasElement().getBoundingClientRect();
  const clamp = (value: number, minimum: number, maximum: number) =>
    Math.max(minimum, Math.min(value, maximum));
  const sides = sideMargins(width);
  const next = {
    x: clamp(
      x,
      sides.left - (left - overhang(workspace, layer)) * zoom,
      width - (left + NODE.width + sides.right) * zoom,
    ),
    y: clamp(y, topMargin(workspace) - top * zoom, height - MARGIN.bottom - (top + NODE.height) * zoom),
  };
  if (next.x !== x || next.y !== y) void flow.setViewport({ ...next, zoom });
}
