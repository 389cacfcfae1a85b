import { describe, expect, test } from "vitest";
import { removeArgFault } from "./args";
import { groupFault, ungroupFault } from "./blocks";
import { applyEdit, type Edit } from "./edits";
import { calculate } from "./expressions";
import { copy } from "./fragments";
import { findBlock, findLayer, type Graph, type Layer, linksOf, outputsOf, withUniqueNames } from "./graph";
import { withPositions } from "./layout";
import { locate, scopeAt } from "./scope";

const residual = withPositions({
  args: { width: 8 },
  layers: [
    { name: "x", type: "Input" },
    { name: "fc", type: "Linear", config: { out_features: "$width" } },
    { name: "act", type: "ReLU" },
    { name: "sum", type: "Add", inputs: ["act", "x"] },
    { name: "head", type: "Linear" },
  ],
});
const UNIT = ["fc", "act", "sum"];

const edited = (graph: Graph, ...edits: Edit[]) => edits.reduce((done, edit) => applyEdit(done, edit), graph);
const wires = (graph: Graph) => linksOf(graph).map(({ source, target }) => `${source}>${target}`);
const unitOf = (graph: Graph, type = "Unit") => findBlock(graph, type) as Graph;
const grouped = edited(residual, { kind: "group", names: UNIT, type: "Unit" });

describe("grouping", () => {
  test("what is read twice from outside is one port", () => {
    expect(wires(grouped)).toEqual(["x>unit", "unit>head"]);
    expect(wires(unitOf(grouped))).toEqual(["x>fc", "fc>act", "act>sum", "x>sum"]);
  });

  test("each layer that is read from outside is an output", () => {
    const graph = edited(
      residual,
      { kind: "setInputs", name: "sum", inputs: ["act", "fc"] },
      { kind: "group", names: ["fc", "act"], type: "Unit" },
    );
    expect(outputsOf(unitOf(graph))).toEqual(["act", "fc"]);
    expect(findLayer(graph, "sum")?.inputs).toEqual(["unit", "unit:1"]);
  });

  test("ungrouping gives the network back", () => {
    const graph = edited(grouped, { kind: "ungroup", name: "unit" });
    expect(wires(graph)).toEqual(wires(residual));
    expect(graph.blocks).toBeUndefined();
  });

  test("a repeated block ungroups into a chain, with its args filled in", () => {
    const graph = edited(
      applyEdit(grouped, { kind: "setArg", key: "width", value: 4 }, "Unit"),
      { kind: "configure", name: "unit", key: "width", value: "2 * $width" },
      { kind: "setRepeat", name: "unit", value: "$width // 4" },
      { kind: "ungroup", name: "unit" },
    );
    expect(wires(graph).slice(4)).toEqual(["sum>fc2", "fc2>act2", "act2>sum2", "sum>sum2", "sum2>head"]);
    expect(findLayer(graph, "fc2")?.config).toEqual({ out_features: "2 * $width" });
  });

  test("a block inside a block is handed the args that it reads", () => {
    const outer = applyEdit(grouped, { kind: "setArg", key: "width", value: 4 }, "Unit");
    const graph = applyEdit(outer, { kind: "group", names: ["fc"], type: "Inner" }, "Unit");
    expect(findLayer(unitOf(graph), "inner")?.config).toEqual({ width: "$width" });
    expect(unitOf(graph, "Inner").args).toEqual({ width: 4 });
  });

  test("what would change the network is refused", () => {
    expect(groupFault(residual, UNIT)).toBeNull();
    expect(groupFault(residual, ["fc", "sum"])).toMatch("`act` lies between");
    const shared = edited(residual, { kind: "share", name: "head", owner: "fc" });
    expect(groupFault(shared, UNIT)).toMatch("`head` shares weights");
    const unknown = edited(grouped, { kind: "setRepeat", name: "unit", value: "$depth" });
    expect(ungroupFault(unknown, undefined, findLayer(unknown, "unit") as Layer)).toMatch("Set its Repeat");
  });

  test("heads that take their sizes from different targets stay apart", () => {
    const head = (name: string) => ({
      name,
      type: "Linear",
      config: { out_features: "$outputs" },
      inputs: ["x"],
    });
    const graph = { layers: [{ name: "x", type: "Input" }, head("a"), head("b")], outputs: ["a", "b"] };
    expect(groupFault(graph, ["a"])).toBeNull();
    expect(groupFault(graph, ["a", "b"])).toMatch("`a` reads `$outputs`");
  });

  test("a new layer does not take the origin of one that left its name", () => {
    const add: Edit = { kind: "add", layer: { name: "fc", type: "Linear" } };
    const moved = edited(residual, { kind: "group", names: UNIT, type: "Unit", keepsWeights: true });
    const renamed = edited(residual, { kind: "rename", name: "fc", to: "old", keepsWeights: true });
    const origins = [moved, renamed, grouped].map((graph) => findLayer(edited(graph, add), "fc")?.origin);
    expect(origins).toEqual(["fc~1", "fc~1", undefined]);
  });

  test("a path leads into one copy of a repeated block", () => {
    const graph = edited(grouped, { kind: "setRepeat", name: "unit", value: 3 });
    expect(scopeAt(graph, "unit")).toMatchObject({ path: "unit.0", block: "Unit" });
    expect(locate(graph, "unit.2.act")).toEqual({ scope: "unit.2", name: "act" });
    expect(scopeAt(graph, "gone.act").block).toBeUndefined();
  });
});

describe("args", () => {
  const reads = (graph: Graph) => findLayer(unitOf(graph), "fc")?.config?.out_features;

  test("a rename reaches into blocks, but not past one that hides the arg", () => {
    const rename: Edit = { kind: "renameArg", key: "width", to: "size" };
    expect(reads(edited(grouped, rename))).toBe("$size");
    const hidden = edited(
      applyEdit(grouped, { kind: "setArg", key: "width", value: "$width" }, "Unit"),
      rename,
    );
    expect([reads(hidden), unitOf(hidden).args]).toEqual(["$width", { width: "$size" }]);
  });

  test("a removed one leaves its value in what read it", () => {
    const graph = edited(
      grouped,
      { kind: "configure", name: "head", key: "out_features", value: "$width * 3 + 1" },
      { kind: "removeArg", key: "width" },
    );
    expect([reads(graph), findLayer(graph, "head")?.config, graph.args]).toEqual([
      8,
      { out_features: 25 },
      undefined,
    ]);
  });

  test("a block's is not removed while its uses differ", () => {
    const graph = edited(applyEdit(grouped, { kind: "setArg", key: "width", value: 4 }, "Unit"), {
      kind: "add",
      layer: { name: "wide", type: "Unit", config: { width: "$width" } },
    });
    expect(removeArgFault(graph, "Unit", "width")).toMatch("4 in `unit`, 8 in `wide`");
  });

  test.each([
    ["-7 // 2", -4],
    ["-7 % 3", 2],
    ["2 * (3 + 4) - 1", 13],
    ["1 // 0", undefined],
    ["$width + 1", undefined],
  ])("%s is %s, as in Python", (text, value) => expect(calculate(text)).toBe(value));
});

describe("pasting", () => {
  const paste = (fragment: Graph, after?: string): Edit => ({ kind: "paste", fragment, after, at: [0, 0] });

  test("layers with one way in and out join the chain under new names", () => {
    const graph = edited(residual, paste(copy(residual, undefined, UNIT), "sum"));
    expect(wires(graph).slice(4)).toEqual(["sum>fc2", "fc2>act2", "act2>sum2", "sum>sum2", "sum2>head"]);
  });

  test("with nothing selected they are loose, and the output stays", () => {
    const graph = edited(residual, paste(copy(residual, undefined, ["fc", "act"])));
    expect(wires(graph).toSorted()).toEqual([...wires(residual), "fc2>act2"].toSorted());
    expect(outputsOf(graph)).toEqual(["head"]);
  });

  test("another model gets the block and its args, and keeps its own block of that name", () => {
    const theirs = { layers: [{ name: "x", type: "Input" }] };
    const other = withPositions({ ...theirs, blocks: { Unit: theirs } });
    const graph = edited(other, paste(copy(grouped, undefined, ["unit"]), "x"));
    expect(findLayer(graph, "unit")?.type).toBe("Unit2");
    expect(graph).toMatchObject({ args: { width: 8 }, blocks: { Unit: theirs, Unit2: unitOf(grouped) } });
  });

  test("a twin reads the same input and shares the weights", () => {
    const fragment = copy(residual, undefined, ["fc", "act"]);
    const graph = edited(residual, { kind: "paste", fragment, at: [0, 0], twins: ["fc"] });
    expect(wires(graph)).toEqual(expect.arrayContaining(["x>fc2", "fc2>act2"]));
    expect(graph.layers.flatMap(({ name, share }) => (share ? [[name, share]] : []))).toEqual([
      ["fc2", "fc"],
    ]);
  });
});

describe("names that cannot stand", () => {
  const named = (...names: string[]): Graph => ({ layers: names.map((name) => ({ name, type: "ReLU" })) });

  test("a later layer gives up a taken name, in blocks too", () => {
    const graph = withUniqueNames({ ...named("a", "a", "a2"), blocks: { Unit: named("b", "b") } });
    expect(graph).toEqual({ ...named("a", "a3", "a2"), blocks: { Unit: named("b", "b2") } });
  });

  test("a layer keeps its reader when a colon is taken out of its name", () => {
    expect(wires(edited(named("a:b", "c"), { kind: "rename", name: "a:b", to: "ab" }))).toEqual(["ab>c"]);
  });
});
