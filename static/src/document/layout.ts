/** Where layers sit. The flow runs from top to bottom, and a position is a layer's top left corner. */

import { Graph as Digraph, layout } from "@dagrejs/dagre";
import { findLayer, type Graph, inputsOf, linksOf, type Point, parseReference } from "./graph";

export const NODE = { width: 256, height: 44 };
export const GRID = 4;
const GAP = { across: 40, down: 24 };
const ROW = NODE.height + GAP.down;

export function snap(x: number, y: number): Point {
  return [Math.round(x / GRID) * GRID, Math.round(y / GRID) * GRID];
}

export function arrange(graph: Graph): Graph {
  const digraph = new Digraph().setGraph({ nodesep: GAP.across, ranksep: GAP.down, edgesep: GAP.across });
  // Indices as ids, since the library keeps its nodes in plain objects and a layer may be called `constructor`.
  const ids = new Map(graph.layers.map((layer, index) => [layer.name, `n${index}`]));
  for (const id of ids.values()) digraph.setNode(id, { ...NODE });
  for (const link of linksOf(graph))
    digraph.setEdge(`${ids.get(link.source)}`, `${ids.get(link.target)}`, {});
  layout(digraph);
  const layers = graph.layers.map((layer, index) => {
    const { x, y } = digraph.node(`n${index}`);
    return { ...layer, position: snap(x - NODE.width / 2, y - NODE.height / 2) };
  });
  return { ...graph, layers };
}

/** Gives every layer a position, and moves none that has one. */
export function withPositions(graph: Graph): Graph {
  if (graph.layers.every((layer) => layer.position)) return graph;
  if (!graph.layers.some((layer) => layer.position)) return arrange(graph);
  const placed = { ...graph, layers: graph.layers.map((layer) => ({ ...layer })) };
  for (const layer of placed.layers) {
    const source = parseReference(inputsOf(placed, layer)[0] ?? "").source;
    layer.position ??= freeSpot(placed, below(placed, source));
  }
  return placed;
}

/** The first empty place at `start` or to its right. */
export function freeSpot(graph: Graph, start: Point): Point {
  let spot = start;
  while (isTaken(graph, spot)) spot = [spot[0] + NODE.width + GAP.across, spot[1]];
  return spot;
}

/** The place under the layer `name`, with the lower layers moved down a row if one was there. */
export function makeRoomBelow(graph: Graph, name: string): { graph: Graph; position: Point } {
  const position = below(graph, name);
  if (!isTaken(graph, position)) return { graph, position };
  const layers = graph.layers.map((layer) => {
    if (!layer.position || layer.position[1] <= position[1] - ROW) return layer;
    return { ...layer, position: [layer.position[0], layer.position[1] + ROW] satisfies Point };
  });
  return { graph: { ...graph, layers }, position };
}

function below(graph: Graph, name: string): Point {
  const [x, y] = findLayer(graph, name)?.position ?? [0, -ROW];
  return [x, y + ROW];
}

function isTaken(graph: Graph, [x, y]: Point): boolean {
  return graph.layers.some(
    ({ position }) => position && Math.abs(position[0] - x) < NODE.width && Math.abs(position[1] - y) < ROW,
  );
}
