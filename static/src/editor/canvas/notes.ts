/** Where the notes of problems go, so that none covers a layer or another note. */

import type { Rect, XYPosition } from "@xyflow/react";
import type { Problem } from "../../api/types";
import type { Layer } from "../../document/graph";
import { NODE } from "../../document/layout";

export const NOTE = { width: 212, gap: 10 };
const LINE = { height: 15.5, letters: 30 };
const PADDING = 14;
const LONGEST_LABEL = 2 * LINE.letters;

/** The first fix, if it is short enough for the canvas. */
export function fixOnCanvas({ fixes: [first] }: Problem) {
  return first && first.label.length <= LONGEST_LABEL ? first : undefined;
}

/** A generous estimate, since a note is placed before it is drawn. */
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

/** Beside the layer, hanging from its top or rising from its foot. Failing that, past whatever is in the way. */
function findRoom(layer: Rect, height: number, layers: Rect[], notes: Rect[]): Rect {
  const right = { x: layer.x + layer.width + NOTE.gap, y: layer.y, width: NOTE.width, height };
  const levels = [layer.y, layer.y + layer.height - height];
  // The lowest layer is often at the edge of the view.
  if (layers.every(({ y }) => y <= layer.y)) levels.reverse();
  const sides = [right.x, layer.x - NOTE.gap - NOTE.width].flatMap((x) =>
    levels.map((y) => ({ ...right, x, y })),
  );
  const hit = (boxes: Rect[], spot: Rect) => boxes.find((box) => overlap(box, spot));
  let spot = sides.find((side) => !hit([...layers, ...notes], side)) ?? right;
  for (;;) {
    const [card, note] = [hit(layers, spot), hit(notes, spot)];
    if (note) spot = { ...spot, y: note.y + note.height };
    else if (!card) return spot;
    else if (card.y === layer.y) spot = { ...spot, x: card.x + card.width + NOTE.gap };
    else spot = { ...spot, y: card.y + card.height + NOTE.gap };
  }
}

export interface Note {
  problem: Problem;
  /** From the layer's top left corner. */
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
