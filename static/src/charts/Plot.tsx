/** Draws a square plot of two quantities: a curve or a cloud of dots, over a dashed guide. */

import "./chart.css";

import { useElementSize } from "@mantine/hooks";
import type { MouseEvent } from "react";
import { ticksOf } from "./ticks";

export type Point = [number, number];

interface Axis {
  label: string;
  range: Point;
}

interface PlotProps {
  title: string;
  note: string;
  x: Axis;
  y: Axis;
  guide: Point[];
  line?: Point[];
  dots?: Point[];
  /** Gives each dot its own size. */
  radii?: number[];
  marker?: Point;
  /** Is called with the index in `dots` of the one that is clicked. */
  onPick?: (index: number) => void;
}

const [LEFT, RIGHT, TOP, BOTTOM] = [48, 10, 8, 34];
const HEIGHT = 230;
const REACH = 12;

/** Returns a range that is a little wider than the values, and never empty. */
export function rangeOf(values: number[]): Point {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const margin = (high - low || Math.abs(high) || 1) * 0.04;
  return [low - margin, high + margin];
}

export function Plot({ title, note, x, y, guide, line = [], dots = [], radii, marker, onPick }: PlotProps) {
  const { ref, width } = useElementSize<HTMLElement>();
  const share = (value: number, [low, high]: Point) => (value - low) / (high - low);
  const across = (value: number) => LEFT + share(value, x.range) * Math.max(0, width - LEFT - RIGHT);
  const down = (value: number) => HEIGHT - BOTTOM - share(value, y.range) * (HEIGHT - TOP - BOTTOM);
  const path = (points: Point[]) =>
    points.map(([a, b]) => `${across(a).toFixed(1)},${down(b).toFixed(1)}`).join(" ");
  function pick({ currentTarget, clientX, clientY }: MouseEvent) {
    const { left, top } = currentTarget.getBoundingClientRect();
    const distances = dots.map(([a, b]) => Math.hypot(left + across(a) - clientX, top + down(b) - clientY));
    const nearest = Math.min(...distances);
    if (nearest <= REACH) onPick?.(distances.indexOf(nearest));
  }
  return (
    <figure ref={ref} className="plot figures" aria-label={title}>
      <figcaption>
        <strong>{title}</strong> {note}
      </figcaption>
      {/* biome-ignore lint/a11y/useKeyWithClickEvents: the rows of the dots are also in a list of buttons */}
      <svg
        role="img"
        aria-label={`${y.label} against ${x.label.toLowerCase()}`}
        height={HEIGHT}
        onClick={pick}
      >
        {ticksOf(x.range).map(([at, text]) => (
          <g key={at} transform={`translate(${across(at)})`}>
            <line y1={TOP} y2={HEIGHT - BOTTOM} />
            <text y={HEIGHT - BOTTOM + 13}>{text}</text>
          </g>
        ))}
        {ticksOf(y.range).map(([at, text]) => (
          <g key={at} transform={`translate(0 ${down(at)})`}>
            <line x1={LEFT} x2={width - RIGHT} />
            <text x={LEFT - 5} y={3} style={{ textAnchor: "end" }}>
              {text}
            </text>
          </g>
        ))}
        <text x={(LEFT + width - RIGHT) / 2} y={HEIGHT - 4}>
          {x.label}
        </text>
        <text transform={`translate(9 ${(TOP + HEIGHT - BOTTOM) / 2}) rotate(-90)`}>{y.label}</text>
        <polyline className="plot-guide" points={path(guide)} />
        <polyline className="plot-line" points={path(line)} />
        <g className="plot-dots" fillOpacity={dots.length > 400 ? 0.3 : 0.6}>
          {[...dots.entries()].map(([index, [a, b]]) => (
            <circle
              key={index}
              cx={across(a)}
              cy={down(b)}
              r={radii?.[index] ?? (dots.length > 400 ? 2 : 3)}
            />
          ))}
        </g>
        {marker && <circle className="plot-marker" cx={across(marker[0])} cy={down(marker[1])} r={4.5} />}
      </svg>
    </figure>
  );
}
