import { expect, test } from "vitest";
import { applyEdit, type Edit } from "./edits";
import type { Graph } from "./graph";
import { hasPath, movedPath } from "./paths";

const GRAPH = {
  layers: [
    { name: "x", type: "Input" },
    { name: "first", type: "Linear" },
    { name: "second", type: "Linear" },
    { name: "body", type: "Unit", repeat: 2 },
  ],
  blocks: {
    Unit: {
      layers: [
        { name: "x", type: "Input" },
        { name: "fc", type: "Linear" },
      ],
    },
  },
} as Graph;

test.each<[Edit, string, string]>([
  [{ kind: "rename", name: "second", to: "late" }, "second", "late"],
  [{ kind: "rename", name: "second", to: "late" }, "first", "first"],
  [{ kind: "rename", name: "body", to: "trunk" }, "body.1.fc", "trunk.1.fc"],
  [{ kind: "group", names: ["first", "second"], type: "Pair" }, "second", "pair.second"],
])("a path follows %o, and its undoing", (edit, path, moved) => {
  const edited = applyEdit(GRAPH, edit);
  expect(movedPath(GRAPH, edited, path)).toBe(moved);
  expect(movedPath(edited, GRAPH, moved)).toBe(path);
});

test("a deleted layer's path goes to no other layer", () => {
  const edited = applyEdit(GRAPH, { kind: "remove", names: ["first"], links: [] });
  expect(movedPath(GRAPH, edited, "first")).toBe("first");
  const paths = ["first", "second.weight", "body", "body.1.fc", "body.1.gone", "*"];
  expect(paths.map((path) => hasPath(edited, path))).toEqual([false, true, true, true, false, true]);
});
