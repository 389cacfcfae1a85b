/** Places the notes of problems so that none covers a layer or another note. */

import type { Rect, XYPosition } from "@xyflow/react";
import type { Problem } from "../../api/types";
import type { Layer } from "../../document/graph";
import { NODE } from "../../document/layout";

export const NOTE = { width: 212, gap: 10 };
const LINE = { height: 15.5, letters: 30 };
const PADDING = 14;
const MAX_LABEL_LENGTH = 2 * LINE.letters;

/** Returns the first fix, if it is short enough for the canvas. */
export function fixOnCanvas({ fixes: [first] }: Problem) {
  return first && first.label.length <= MAX_LABEL_LENGTH ? first : undefined;
}

/** Returns a generous estimate of a note's height, since it is placed before it is drawn. */
function heightOf(problem: Problem): number {
  const height = (text: string) => Math.ceil(text.length / LINE.letters) * LINE.height + PADDING;
  const fix = fixOnCanvas(problem);
  return height(problem.message) + (fix ? height(fix.label) : 0);
}

function overlap(a: Rect, b: Rect): boolean {
  return a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;
}

function boxOf({ position }: Layer): Rect {
  return { x: position?.[0] ?? 0, y: position?.[1] ?? 0, ...NODE };
}

function firstClearBelow(spot: Rect, obstacles: Rect[]): Rect {
  const hit = obstacles.find((box) => overlap(box, spot));
  return hit ? firstClearBelow({ ...spot, y: hit.y + hit.height + 1 }, obstacles) : spot;
}

/** Finds room for a note on the layer's right or left, from its top or its foot, or else lower down. */
function findRoom(layer: Rect, height: number, layers: Rect[], notes: Rect[]): Rect {
  const obstacles = [...layers, ...notes];
  const right = { x: layer.x + layer.width + NOTE.gap, y: layer.y, width: NOTE.width, height };
  const left = { ...right, x: layer.x - NOTE.gap - NOTE.width };
  const levels = [layer.y, layer.y + layer.height - height];
  // The lowest layer is often at the edge of the view.
  if (layers.every(({ y }) => y <= layer.y)) levels.reverse();
  const [onRight, onLeft] = [right, left].map(
    (side) =>
      levels.map((y) => ({ ...side, y })).find((spot) => !obstacles.some((box) => overlap(box, spot))) ??
      firstClearBelow(side, obstacles),
  ) as [Rect, Rect];
  // The view keeps room on the right, so a note stays there for as long as it is beside its layer.
  return onRight.y < layer.y + layer.height || onRight.y <= onLeft.y ? onRight : onLeft;
}

export interface Note {
  problem: Problem;
  /** Is measured from the layer's top left corner. */
  offset: XYPosition;
}

export function placeNotes(layers: Layer[], problemOf: (layer: Layer) => Problem | undefined) {
  const cards = layers.map(boxOf);
  const taken: Rect[] = [];
  const notes = new Map<string, Note>();
  for (const layer of layers) {
    const problem = problemOf(layer);
    if (!problem) continue;
    const card = boxOf(layer);
    const spot = findRoom(card, heightOf(problem), cards, taken);
    taken.push(spot);
    notes.set(layer.name, { problem, offset: { x: spot.x - card.x, y: spot.y - card.y } });
  }
  return notes;
}
