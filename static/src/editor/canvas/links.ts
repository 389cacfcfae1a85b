/** Routes each link across the canvas. */

import { type Edge, getBezierPath, getSmoothStepPath, type XYPosition } from "@xyflow/react";
import { type Graph, type Link, linkId, linksOf } from "../../document/graph";
import { NODE, ROW } from "../../document/layout";
import { dotX, type LayerNode } from "./cards";

const BEND = 8;
const CLEARANCE = 20;
const LANE_GAP = 10;

interface Route extends Record<string, unknown> {
  link: Link;
  from: XYPosition;
  to: XYPosition;
  /** Tells whether the link ends at one of several dots that differ. */
  isOrdered: boolean;
  /** Gives the x at which the link runs down, where it goes round other layers. */
  lane?: number;
}

export type LinkEdge = Edge<Route> & { data: Route };

/**
 * Returns the x at which a link goes round the layers that it skips, on the nearer side, lest it be lost
 * behind them.
 */
function laneOf({ from, to }: Route, nodes: LayerNode[], taken: Route[]): number | undefined {
  const [near, far] = [Math.min(from.x, to.x), Math.max(from.x, to.x)];
  const lefts = nodes
    .filter(
      ({ position: { x, y } }) =>
        y >= from.y && y + NODE.height <= to.y && x <= far && x + NODE.width >= near,
    )
    .map(({ position }) => position.x);
  if (lefts.length === 0) return undefined;
  const [left, right] = [Math.min(...lefts) - CLEARANCE, Math.max(...lefts) + NODE.width + CLEARANCE];
  const step = from.x + to.x > left + right + BEND ? LANE_GAP : -LANE_GAP;
  const beside = taken.filter((other) => other.from.y < to.y && from.y < other.to.y).map(({ lane }) => lane);
  let lane = step > 0 ? right : left;
  while (beside.includes(lane)) lane += step;
  return lane;
}

export function edgesOf(body: Graph, nodes: LayerNode[]): LinkEdge[] {
  const byName = new Map(nodes.map((node) => [node.id, node]));
  const edges = linksOf(body).map((link): LinkEdge => {
    const [source, target] = [byName.get(link.source) as LayerNode, byName.get(link.target) as LayerNode];
    const dots = target.data.inputs.length;
    const dot = Math.min(link.slot, dots - 1);
    const from = {
      x: source.position.x + dotX(link.output, source.data.outputs.length),
      y: source.position.y + NODE.height,
    };
    const to = { x: target.position.x + dotX(dot, dots), y: target.position.y };
    return {
      id: linkId(link),
      source: link.source,
      sourceHandle: String(link.output),
      target: link.target,
      targetHandle: String(dot),
      ariaLabel: `Link from ${link.source} to ${link.target}`,
      data: { link, from, to, isOrdered: dots > 1 },
    };
  });
  const drop = ({ from, to }: Route) => to.y - from.y;
  const detours: Route[] = [];
  // The shortest first, so that longer ones go round them.
  for (const route of edges
    .map(({ data }) => data)
    .filter((one) => drop(one) > ROW)
    .sort((a, b) => drop(a) - drop(b))) {
    route.lane = laneOf(route, nodes, detours);
    detours.push(route);
  }
  return edges;
}

/** Returns an SVG path, and the middle of it. */
export function pathOf({ from, to, lane, isOrdered }: Route): [path: string, x: number, y: number] {
  if (lane !== undefined && to.y - from.y > NODE.height) {
    const out = lane > from.x ? BEND : -BEND;
    const path = `M${from.x},${from.y} q0,${BEND} ${out},${BEND} H${lane - out} q${out},0 ${out},${BEND} V${to.y - 2 * BEND} q0,${BEND} ${-out},${BEND} H${to.x + out} q${-out},0 ${-out},${BEND}`;
    return [path, lane, (from.y + to.y) / 2];
  }
  const ends = { sourceX: from.x, sourceY: from.y, targetX: to.x, targetY: to.y };
  // Links to dots that differ are curves, since square ones that cross would run along the same line.
  const [path, x, y] = isOrdered
    ? getBezierPath(ends)
    : getSmoothStepPath({ ...ends, borderRadius: BEND, offset: 6 });
  return [path, x, y];
}
