import { describe, expect, test } from "vitest";
import { applyEdit, connection, type Edit } from "./edits";
import {
  downstreamOf,
  freshName,
  type Graph,
  isGraph,
  type Layer,
  linksOf,
  nameFault,
  outputLayers,
} from "./graph";
import { record, redo, startHistory, undo } from "./history";
import { NODE, withPositions } from "./layout";

const head: Layer = { name: "head", type: "Linear", config: { out_features: "$outputs" } };
const chain: Graph = {
  format: 1,
  layers: [{ name: "x", type: "Input" }, { name: "fc", type: "Linear" }, { name: "act", type: "ReLU" }, head],
};

const edited = (graph: Graph, ...edits: Edit[]) => edits.reduce((done, edit) => applyEdit(done, edit), graph);
const wires = (graph: Graph) => linksOf(graph).map(({ source, target }) => `${source}>${target}`);
const remove = (...names: string[]): Edit => ({ kind: "remove", names, links: [] });

describe("wiring", () => {
  test("a dropped layer is unconnected", () => {
    const graph = edited(chain, { kind: "add", layer: { name: "drop", type: "Dropout" } });
    expect(graph.layers).toEqual([...chain.layers, { name: "drop", type: "Dropout", inputs: [] }]);
  });

  test("a layer wired into the middle does not become the output", () => {
    const graph = edited(
      chain,
      { kind: "add", layer: { name: "drop", type: "Dropout" } },
      { kind: "setInputs", name: "drop", inputs: ["act"] },
      connection(chain, "drop", head, { min_inputs: 1, max_inputs: 1 }),
    );
    expect(wires(graph)).toEqual(["x>fc", "fc>act", "act>drop", "drop>head"]);
    expect(outputLayers(graph)).toEqual(["head"]);
  });

  test("a layer with room keeps its inputs", () => {
    for (const max_inputs of [null, 2])
      expect(connection(chain, "fc", head, { min_inputs: 2, max_inputs })).toMatchObject({
        inputs: ["act", "fc"],
      });
  });

  test.each<[string[], number, number, number, string[]]>([
    [["a", "b"], 2, 2, 0, ["new", "b"]],
    [["b"], 2, 2, 0, ["new", "b"]],
    [["q"], 1, 3, 0, ["new"]],
    [["q"], 1, 3, 2, ["q", "new"]],
    [["q", "v"], 1, 3, 1, ["q", "new", "v"]],
    [["q", "k", "v"], 1, 3, 1, ["q", "new", "v"]],
  ])("inputs %j of %i to %i, joined at dot %i, become %j", (old, min_inputs, max_inputs, slot, inputs) => {
    const edit = connection(chain, "new", { ...head, inputs: old }, { min_inputs, max_inputs }, slot);
    expect(edit).toMatchObject({ inputs });
  });

  test("shared weights outlive their owner", () => {
    const twin = (name: string): Layer => ({ name, type: "Linear", share: "head" });
    const { layers } = edited({ layers: [head, twin("a"), twin("b")] }, remove("head"));
    expect(layers.map(({ share }) => share)).toEqual([undefined, "a"]);
  });

  test("a removed Input takes its stand-in shape along", () => {
    expect(edited({ ...chain, args: { x_shape: [4], width: 2 } }, remove("x")).args).toEqual({ width: 2 });
  });

  test("an inserted layer takes over the readers and the output", () => {
    const graph = edited(
      { ...chain, outputs: ["head"] },
      { kind: "insert", layer: { name: "norm", type: "BatchNorm1d" }, after: "fc" },
      { kind: "insert", layer: { name: "last", type: "ReLU" }, after: "head" },
    );
    expect(wires(graph)).toEqual(["x>fc", "fc>norm", "norm>act", "act>head", "head>last"]);
    expect(graph.outputs).toEqual(["last"]);
  });

  test("removing layers heals the chain", () => {
    expect(edited(chain, remove("fc", "act")).layers).toEqual([chain.layers[0], head]);
  });

  test("removing a join connects nothing by guesswork", () => {
    const graph = edited(chain, { kind: "setInputs", name: "act", inputs: ["x", "fc"] }, remove("act"));
    expect(wires(graph)).toEqual(["x>fc"]);
  });

  test("one of two equal links can be cut", () => {
    const graph = edited(
      chain,
      { kind: "setInputs", name: "act", inputs: ["fc", "fc"] },
      { kind: "remove", names: [], links: [{ target: "act", slot: 1 }] },
    );
    expect(wires(graph)).toEqual(wires(chain));
  });

  test("a cycle loses no layer", () => {
    const graph = edited(chain, { kind: "setInputs", name: "fc", inputs: ["head"] });
    expect(wires(graph).sort()).toEqual(["act>head", "fc>act", "head>fc"]);
    expect(downstreamOf(graph, "act")).toEqual(new Set(["act", "head", "fc"]));
  });
});

describe("what the editor does not edit", () => {
  const rich: Graph = {
    format: 1,
    future: { nested: [1, null] },
    args: { width: 8 },
    outputs: ["a:1", "b"],
    blocks: { Block: { layers: [{ name: "a", type: "Input" }] } },
    layers: [
      { name: "x", type: "Input" },
      { name: "a", type: "Block", repeat: "$width // 2", param_names: { weight: "W" } },
      { name: "b", type: "Block", share: "a", inputs: ["a:1"] },
    ],
  };

  test("follows a rename", () => {
    const graph = edited(rich, { kind: "rename", name: "a", to: "z" });
    expect(graph.layers[2]).toMatchObject({ share: "z", inputs: ["z:1"] });
    expect(graph.outputs).toEqual(["z:1", "b"]);
    expect(graph.blocks).toEqual(rich.blocks);
  });

  test("an Input's stand-in shape follows its name", () => {
    const graph = edited({ ...chain, args: { x_shape: [4] } }, { kind: "rename", name: "x", to: "row" });
    expect(graph.args).toStrictEqual({ row_shape: [4] });
  });

  test("survives edits and their opposites", () => {
    const graph = edited(
      rich,
      { kind: "rename", name: "a", to: "z" },
      { kind: "configure", name: "z", key: "width", value: 3 },
      { kind: "add", layer: { name: "extra", type: "ReLU" } },
      remove("extra"),
      { kind: "configure", name: "z", key: "width", value: undefined },
      { kind: "rename", name: "z", to: "a" },
    );
    expect(graph).toStrictEqual(rich);
  });
});

describe("positions", () => {
  function expectNoOverlap(graph: Graph) {
    const points = graph.layers.map((layer) => layer.position ?? expect.unreachable());
    for (const [index, [x, y]] of points.entries()) {
      const near = points
        .slice(0, index)
        .filter(([a, b]) => Math.abs(a - x) < NODE.width && Math.abs(b - y) < NODE.height);
      expect(near).toEqual([]);
    }
  }

  test("a document with none flows downwards, whatever its names", () => {
    const graph = withPositions(edited(chain, { kind: "rename", name: "fc", to: "__proto__" }));
    const heights = graph.layers.map((layer) => layer.position?.[1] ?? Number.NaN);
    expect(heights).toEqual(heights.toSorted((a, b) => a - b));
    expectNoOverlap(graph);
  });

  test("a layer added over the API finds a free place and moves no other", () => {
    const placed = withPositions(chain);
    const graph = withPositions({
      layers: [...placed.layers, { name: "side", type: "ReLU", inputs: ["x"] }],
    });
    expect(graph.layers.slice(0, 4)).toEqual(placed.layers);
    expectNoOverlap(graph);
  });

  test("an inserted layer makes room", () => {
    expectNoOverlap(
      edited(withPositions(chain), { kind: "insert", layer: { name: "new", type: "ReLU" }, after: "x" }),
    );
  });
});

describe("history", () => {
  const width = (value: number): Edit => ({ kind: "configure", name: "fc", key: "out_features", value });

  test("one gesture is one step", () => {
    const history = record(record(startHistory(chain), width(1), "typing"), width(12), "typing");
    expect(undo(history).present).toBe(chain);
    expect(redo(undo(history)).present).toBe(history.present);
  });

  test("an edit after an undo drops what was undone", () => {
    const history = record(undo(record(startHistory(chain), width(1), "typing")), width(2), "typing");
    expect(history).toMatchObject({ past: [chain], future: [] });
  });

  test("an edit that changes nothing is no step", () => {
    expect(record(startHistory(chain), remove()).past).toEqual([]);
  });
});

test("names are fresh and well formed", () => {
  expect(freshName({ layers: [{ name: "conv1", type: "ReLU" }] }, "Conv2d")).toBe("conv2");
  expect(nameFault(chain, "fc", "fc")).toBeNull();
  expect(nameFault(chain, "fc", "head")).toMatch("already");
  expect(nameFault(chain, "fc", "a.b")).toMatch("letters");
});

test.each([null, {}, { layers: [3] }, { layers: [{ ...head, inputs: "x" }] }])(
  "%j cannot be drawn",
  (draft) => expect(isGraph(draft)).toBe(false),
);
