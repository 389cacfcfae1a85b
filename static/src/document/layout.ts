/** Decides where layers sit. The flow runs from top to bottom, and a position is a layer's top left corner. */

import { Graph as Digraph, layout } from "@dagrejs/dagre";
import { downstreamOf, findLayer, type Graph, isShortcut, type Layer, linksOf, type Point } from "./graph";

export const NODE = { width: 256, height: 44 };
export const GRID = 4;
const GAP = { across: 40, down: 28 };
export const ROW = NODE.height + GAP.down;

export function snap(x: number, y: number): Point {
  return [Math.round(x / GRID) * GRID, Math.round(y / GRID) * GRID];
}

export function arrange(graph: Graph): Graph {
  const digraph = new Digraph().setGraph({ nodesep: GAP.across, ranksep: GAP.down, edgesep: GAP.across });
  // Indices as ids, since the library keeps its nodes in plain objects and a layer may be called `constructor`.
  const ids = new Map(graph.layers.map((layer, index) => [layer.name, `n${index}`]));
  for (const id of ids.values()) digraph.setNode(id, { ...NODE });
  // Shortcuts are drawn round the layers that they skip, which so stay in one column.
  for (const link of linksOf(graph).filter((one) => !isShortcut(graph, one)))
    digraph.setEdge(`${ids.get(link.source)}`, `${ids.get(link.target)}`, {});
  layout(digraph);
  const layers = graph.layers.map((layer, index) => {
    const { x, y } = digraph.node(`n${index}`);
    // Mirrored, since the library puts the earlier of two branches on the right.
    return { ...layer, position: snap(-x - NODE.width / 2, y - NODE.height / 2) };
  });
  return { ...graph, layers };
}

/** Gives every layer a position, and moves others only to make room. A block's get theirs when it is opened. */
export function withPositions(graph: Graph): Graph {
  if (graph.layers.every((layer) => layer.position)) return graph;
  if (!graph.layers.some((layer) => layer.position)) return arrange(graph);
  return graph.layers
    .filter((layer) => !layer.position)
    .reduce((placed, { name }) => place(placed, name), graph);
}

/** Places a layer under its first input, or beside what is there. The rows from its readers down make way. */
function place(graph: Graph, name: string): Graph {
  const source = linksOf(graph).find(({ target }) => target === name)?.source ?? "";
  const start = below(graph, source);
  const later = downstreamOf(graph, name);
  const tops = graph.layers.flatMap(({ name, position }) =>
    position && later.has(name) ? [position[1]] : [],
  );
  const top = Math.min(...tops.filter((y) => y > start[1] - ROW));
  const roomy = movedDown(graph, (y) => y >= top, Math.max(0, start[1] + ROW - top));
  const position = freeSpot(roomy, start);
  return {
    ...roomy,
    layers: roomy.layers.map((layer) => (layer.name === name ? { ...layer, position } : layer)),
  };
}

/** Moves up what is below each of these places, if its whole row is now empty. */
export function closeRows(graph: Graph, vacated: Layer[]): Graph {
  return vacated
    .map((layer) => positionOf(layer)[1])
    .sort((a, b) => b - a)
    .reduce((closed, row) => {
      const isEmpty = closed.layers.every(
        (layer) => !layer.position || Math.abs(layer.position[1] - row) >= NODE.height,
      );
      return isEmpty ? movedDown(closed, (y) => y > row, -gapAt(closed, row)) : closed;
    }, graph);
}

/** Returns a row's height, or less where that would bring two layers too close. */
function gapAt(graph: Graph, row: number): number {
  const tops = graph.layers.map((layer) => positionOf(layer)[1]);
  const room = Math.min(...tops.filter((y) => y > row)) - Math.max(...tops.filter((y) => y < row)) - ROW;
  return Math.max(0, Math.min(ROW, room));
}

export function positionOf(layer: Layer | undefined): Point {
  return layer?.position ?? [0, 0];
}

export function boundsOf(layers: Layer[]) {
  const points = layers.length > 0 ? layers.map(positionOf) : [[0, 0] satisfies Point];
  const [xs, ys] = [points.map(([x]) => x), points.map(([, y]) => y)];
  const [x, y] = [Math.min(...xs), Math.min(...ys)];
  return { x, y, width: Math.max(...xs) - x + NODE.width, height: Math.max(...ys) - y + NODE.height };
}

/** Returns the layers, moved together so that the middle of their top edge is that of a layer at this point. */
export function movedTo<T extends Layer>(layers: T[], [x, y]: Point): T[] {
  const bounds = boundsOf(layers);
  const [right, down] = [x - bounds.x - (bounds.width - NODE.width) / 2, y - bounds.y];
  return layers.map((layer) => {
    const [left, top] = positionOf(layer);
    return { ...layer, position: snap(left + right, top + down) };
  });
}

/** Returns the layers, moved right until they cover none of the graph's. */
export function movedClear<T extends Layer>(graph: Graph, layers: T[]): T[] {
  const covers = layers.some((layer) => takerOf(graph, positionOf(layer)));
  if (!covers) return layers;
  const step = (layer: T): Point => [positionOf(layer)[0] + NODE.width + GAP.across, positionOf(layer)[1]];
  return movedClear(
    graph,
    layers.map((layer) => ({ ...layer, position: step(layer) })),
  );
}

export function movedDown(graph: Graph, moves: (y: number) => boolean, distance: number): Graph {
  const layers = graph.layers.map((layer) => {
    if (!layer.position || !moves(layer.position[1])) return layer;
    return { ...layer, position: [layer.position[0], layer.position[1] + distance] satisfies Point };
  });
  return { ...graph, layers };
}

/** Returns the first empty place at `start` or to its right. */
export function freeSpot(graph: Graph, start: Point): Point {
  let spot = start;
  for (let taken = takerOf(graph, spot); taken; taken = takerOf(graph, spot))
    spot = [taken[0] + NODE.width + GAP.across, spot[1]];
  return spot;
}

/** Returns the place under the layer `name`, with the lower layers moved down a row if one was there. */
export function makeRoomBelow(graph: Graph, name: string): { graph: Graph; position: Point } {
  const position = below(graph, name);
  if (!takerOf(graph, position)) return { graph, position };
  return { graph: movedDown(graph, (y) => y > position[1] - ROW, ROW), position };
}

export function below(graph: Graph, name: string): Point {
  const [x, y] = findLayer(graph, name)?.position ?? [0, -ROW];
  return [x, y + ROW];
}

/** Returns the position of a layer that leaves no room for another at this point. */
function takerOf(graph: Graph, [x, y]: Point): Point | undefined {
  return graph.layers
    .flatMap(({ position }) => (position ? [position] : []))
    .find(([left, top]) => Math.abs(left - x) < NODE.width && Math.abs(top - y) < ROW);
}
