import { expect, test } from "vitest";
import type { Problem } from "../../api/types";
import type { Layer } from "../../document/graph";
import { NODE } from "../../document/layout";
import { NOTE, placeNotes } from "./notes";

const problem: Problem = {
  severity: "error",
  layer: "",
  code: "shape",
  message: "word ".repeat(30),
  fixes: [],
};
const at = (name: string, x: number, y: number): Layer => ({ name, type: "ReLU", position: [x, y] });

test("a note goes left of a layer that has a neighbour on its right", () => {
  const notes = placeNotes([at("a", 0, 0), at("b", 296, 0)], () => problem);
  expect(notes.get("a")?.offset.x).toBe(-NOTE.gap - NOTE.width);
  expect(notes.get("b")?.offset.x).toBe(NODE.width + NOTE.gap);
});

test("the long notes of a column keep clear of each other", () => {
  const layers = [0, 1, 2, 3, 4].map((row) => at(`l${row}`, 0, 68 * row));
  const spots = [...placeNotes(layers, () => problem).values()].map(({ offset }, row) => ({
    x: offset.x,
    y: offset.y + 68 * row,
  }));
  const clashes = spots.filter((a) => spots.some((b) => a !== b && a.x === b.x && Math.abs(a.y - b.y) < 85));
  expect(spots).toHaveLength(5);
  expect(clashes).toEqual([]);
});
