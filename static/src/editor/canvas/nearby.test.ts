import { expect, test } from "vitest";
import type { LayerNode } from "./cards";
import type { LinkEdge } from "./links";
import { nearby } from "./nearby";

const link = (source: number, target: number) =>
  ({ id: `${source}>${target}`, source: `${source}`, target: `${target}` }) as LinkEdge;

function column(count: number) {
  const nodes = Array.from(
    { length: count },
    (_, row) =>
      ({ id: `${row}`, position: { x: row === 30 ? 900 : 0, y: 100 * row }, data: {} }) as LayerNode,
  );
  return { nodes, edges: nodes.slice(1).map((_, row) => link(row, row + 1)) };
}

const region = { x: -100, y: 9950, width: 500, height: 200 };

test("a short model is given whole", () => {
  expect(nearby(column(60), region, new Set()).nodes).toHaveLength(60);
});

test("a long model keeps its region, its opening, its outermost layers and what is held", () => {
  const { nodes, edges } = column(200);
  const near = nearby({ nodes, edges: [...edges, link(50, 150)] }, region, new Set(["170"]));
  const opening = [...Array(11).keys()];
  const others = [30, 50, 99, 100, 101, 102, 150, 169, 170, 171, 199];
  expect(near.nodes.map(({ id }) => Number(id))).toEqual([...opening, ...others]);
  expect(near.edges.map(({ id }) => id).join(" ")).toBe("99>100 100>101 101>102 169>170 170>171 50>150");
});
