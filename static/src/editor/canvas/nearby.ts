/** Picks the part of a long model that the canvas's library is given, as it goes through all of it at each edit. */

import { type Rect, useConnection, useViewportStore } from "@xyflow/react";
import { useMemo } from "react";
import { useShallow } from "zustand/shallow";
import { NODE } from "../../document/layout";
import type { LayerNode } from "./cards";
import type { LinkEdge } from "./links";
import { LAYERS_AT_OPENING, MAX_DRAWN_UNSEEN } from "./view";

/** The region moves in steps of this size, so that most of a pan leaves it as it is. */
const TILE = 512;

export interface Elements {
  nodes: LayerNode[];
  edges: LinkEdge[];
}

function touches(region: Rect, ...nodes: [LayerNode, LayerNode?]): boolean {
  const [{ position: a }, { position: b } = nodes[0]] = nodes;
  return (
    Math.min(a.x, b.x) < region.x + region.width &&
    Math.max(a.x, b.x) + NODE.width > region.x &&
    Math.min(a.y, b.y) < region.y + region.height &&
    Math.max(a.y, b.y) + NODE.height > region.y
  );
}

/** Returns the layers on each side of the model, from which the library knows how large it is. */
function outermost(nodes: LayerNode[]): LayerNode[] {
  return (["x", "y"] as const).flatMap((axis) => [
    nodes.reduce((a, b) => (b.position[axis] < a.position[axis] ? b : a)),
    nodes.reduce((a, b) => (b.position[axis] > a.position[axis] ? b : a)),
  ]);
}

/**
 * Returns the elements in a region and those with the `held` ids, each link with both its layers. The layers
 * that the view is fitted to, and those with notes, always stay.
 */
export function nearby({ nodes, edges }: Elements, region: Rect, held: Set<string>): Elements {
  if (nodes.length <= MAX_DRAWN_UNSEEN) return { nodes, edges };
  const byId = new Map(nodes.map((node) => [node.id, node]));
  const links = edges.filter(
    ({ id, source, target }) =>
      [id, source, target].some((one) => held.has(one)) ||
      touches(region, byId.get(source) as LayerNode, byId.get(target)),
  );
  const kept = new Set([
    ...held,
    ...links.flatMap(({ source, target }) => [source, target]),
    ...[...nodes.slice(0, LAYERS_AT_OPENING), ...outermost(nodes)].map(({ id }) => id),
  ]);
  return {
    nodes: nodes.filter((node) => kept.has(node.id) || node.data.note || touches(region, node)),
    edges: links,
  };
}

/** Returns the elements around the view, those that are selected, and the layer that a link is being drawn from. */
export function useNearby(all: Elements, selection: string[]): Elements {
  const region = useViewportStore(
    useShallow(({ transform: [x, y, zoom], width, height }): Rect => {
      const start = (offset: number) => (Math.floor(-offset / zoom / TILE) - 1) * TILE;
      const span = (length: number) => (Math.ceil(length / zoom / TILE) + 3) * TILE;
      return { x: start(x), y: start(y), width: span(width), height: span(height) };
    }),
  );
  const linking = useConnection(({ fromNode }) => fromNode?.id);
  return useMemo(
    () => nearby(all, region, new Set(linking === undefined ? selection : [...selection, linking])),
    [all, region, selection, linking],
  );
}
