import { useQuery } from "@tanstack/react-query";
import { useMemo } from "react";
import { layersQuery } from "../api/queries";
import type { Template } from "../api/types";
import { isGraph } from "../document/graph";
import { type Mark, sketchOf } from "./sketch";

const [WIDTH, HEIGHT, MARGIN] = [200, 44, 4];
const MAX_STEP = 24;
const LANE = 18;
/** Gives the width, height and corner radius of each family's mark. */
const SHAPES: Record<string, [number, number, number]> = {
  Input: [6, 6, 3],
  Merge: [5, 5, 2.5],
  Pooling: [3, 8, 1],
  Dense: [3, 16, 1.5],
  Convolution: [5, 12, 1.5],
  Sequence: [14, 12, 3],
};

/** Draws a small sketch of a graph, flowing from left to right. */
export function GraphSketch({ graph }: { graph: Template["graph"] }) {
  const kinds = useQuery(layersQuery).data;
  const marks = useMemo(
    () =>
      kinds && isGraph(graph)
        ? sketchOf(graph, new Map(kinds.map(({ type, family }) => [type, family])))
        : [],
    [graph, kinds],
  );
  const step = Math.min(MAX_STEP, (WIDTH - 2 * MARGIN) / Math.max(1, ...marks.map(({ column }) => column)));
  const lastLane = Math.max(0, ...marks.map(({ lane }) => lane));
  const x = ({ column }: Mark) => MARGIN + column * step;
  const y = ({ lane }: Mark) => HEIGHT / 2 + 2 + (lane - lastLane / 2) * LANE;
  function link(from: Mark, to: Mark): string {
    const skipped = to.column - from.column - 1;
    const start = `M${x(from)} ${y(from)}`;
    if (from.lane !== to.lane) {
      const bend = x(to) - step / 2;
      return `${start}H${x(to) - step}C${bend} ${y(from)} ${bend} ${y(to)} ${x(to)} ${y(to)}`;
    }
    const isShortcut = marks.some(
      ({ lane, column }) => lane === to.lane && column > from.column && column < to.column,
    );
    const top = y(to) - (isShortcut ? Math.min(28, 11 + 1.5 * skipped) : 0);
    return `${start}C${x(from)} ${top} ${x(to)} ${top} ${x(to)} ${y(to)}`;
  }
  return (
    <svg
      className="sketch whole-row"
      viewBox={`0 0 ${WIDTH} ${HEIGHT}`}
      preserveAspectRatio="xMinYMid"
      aria-hidden
    >
      <path d={marks.flatMap((mark) => mark.inputs.map((input) => link(input, mark))).join("")} />
      {marks.map((mark) => {
        const [width = 0, height = 0, radius] = SHAPES[mark.family] ?? [];
        return (
          <rect
            key={`${mark.column} ${mark.lane}`}
            data-family={mark.family}
            x={x(mark) - width / 2}
            y={y(mark) - height / 2}
            width={width}
            height={height}
            rx={radius}
          />
        );
      })}
    </svg>
  );
}
