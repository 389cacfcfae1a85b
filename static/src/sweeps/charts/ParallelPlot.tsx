/**
 * Draws parallel coordinates: an axis for each setting and one for the score, and a line across them for each
 * trial.
 */

import { Button, Text } from "@mantine/core";
import { useElementSize } from "@mantine/hooks";
import { type PointerEvent, useRef } from "react";
import { Section } from "../../shell/Page";
import { withSetting } from "../../shell/SettingField";
import type { Scored } from "../ranking";
import { colourOf, type SweepView } from "../view";
import { type Brushes, type Coordinate, coordinatesOf } from "./brushing";
import { TrialMark } from "./TrialMark";

const [HEIGHT, TOP, BOTTOM, SIDE] = [214, 32, 10, 62];
const MIN_GAP = 68;
const LETTER_WIDTH = 6.4;
/** A drag that is shorter than this share of the axis is a click, which clears the range. */
const MIN_BRUSH_WIDTH = 0.02;

function down(place: number): number {
  return TOP + (1 - place) * (HEIGHT - TOP - BOTTOM);
}

function shortened(text: string, room: number): string {
  const letters = Math.floor(room / LETTER_WIDTH);
  return text.length > letters ? `${text.slice(0, letters - 1)}…` : text;
}

function linesOf(title: string, room: number): string[] {
  const cut = title.search(/[ _][^ _]*$/) + 1;
  const lines =
    cut > 0 && shortened(title, room) !== title ? [title.slice(0, cut), title.slice(cut)] : [title];
  return lines.map((line) => shortened(line.trim(), room));
}

interface ParallelPlotProps extends SweepView {
  brushes: Brushes;
  onBrush: (brushes: Brushes) => void;
}

export function ParallelPlot({ sweep, ranked, picked, pointed, point, brushes, onBrush }: ParallelPlotProps) {
  const { ref, width } = useElementSize();
  const coordinates = coordinatesOf(sweep, ranked);
  const gap = Math.max(MIN_GAP, (Math.floor(width) - 2 * SIDE) / (coordinates.length - 1));
  const across = (index: number) => SIDE + index * gap;
  const path = (trial: Scored) =>
    coordinates.map(({ place }, index) => `${across(index)},${down(place(trial)).toFixed(1)}`).join(" ");
  const shown = ranked.find(({ number }) => number === pointed);
  const actions = (
    <>
      {picked && (
        <Button variant="default" size="compact-xs" onClick={() => onBrush({})}>
          Show all trials
        </Button>
      )}
      <span className="score-key">
        Worse <i /> Better
      </span>
    </>
  );
  return (
    <Section title="Settings and scores" actions={actions}>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: with many settings it scrolls */}
      <div ref={ref} className="plot parallel figures scrolls" tabIndex={0}>
        <svg
          role="img"
          aria-label="A line for each trial, through its settings to its score. The leaderboard has the same figures."
          height={HEIGHT}
          style={{ width: across(coordinates.length - 1) + SIDE }}
        >
          {[...ranked.entries()].reverse().map(([rank, trial]) => (
            <TrialMark key={trial.number} trial={trial} picked={picked} point={point}>
              <polyline className="reach" points={path(trial)} />
              <polyline
                points={path(trial)}
                stroke={colourOf(rank, ranked.length)}
                strokeWidth={rank ? 1.25 : 2.5}
              />
            </TrialMark>
          ))}
          {shown && <polyline className="pointed" points={path(shown)} />}
          {coordinates.map((coordinate, index) => (
            <g key={coordinate.key} transform={`translate(${across(index)})`}>
              <VerticalAxis
                coordinate={coordinate}
                room={index % (coordinates.length - 1) ? gap - 6 : Math.min(gap - 6, 2 * SIDE)}
                isLast={index === coordinates.length - 1}
                shown={shown}
                brush={brushes[coordinate.key]}
                onBrush={(brush) => onBrush(withSetting(brushes, coordinate.key, brush))}
              />
            </g>
          ))}
        </svg>
      </div>
      <Text size="xs" c="dimmed" mt={-6}>
        {shown
          ? `Trial ${shown.number}, ranked ${ranked.indexOf(shown) + 1} of ${ranked.length}.`
          : ranked.length === 0
            ? "Each trial that finishes draws a line here, through its settings to its score."
            : "Each line is a trial, and the best scores are at the top. Drag along an axis to pick out a range."}
      </Text>
    </Section>
  );
}

interface VerticalAxisProps {
  coordinate: Coordinate;
  room: number;
  isLast: boolean;
  shown: Scored | undefined;
  brush: [number, number] | undefined;
  onBrush: (brush: [number, number] | undefined) => void;
}

function VerticalAxis({
  coordinate: { title, ticks, place, label },
  room,
  isLast,
  shown,
  brush,
  onBrush,
}: VerticalAxisProps) {
  const start = useRef(0);
  function placeOf({ clientY, currentTarget }: PointerEvent<SVGElement>): number {
    const y = clientY - (currentTarget.ownerSVGElement?.getBoundingClientRect().top ?? 0);
    return Math.max(-0.03, Math.min(1.03, (down(0) - y) / (down(0) - down(1))));
  }
  function begin(event: PointerEvent<SVGElement>) {
    event.currentTarget.setPointerCapture(event.pointerId);
    start.current = placeOf(event);
  }
  function drag(event: PointerEvent<SVGElement>) {
    if (!event.currentTarget.hasPointerCapture(event.pointerId)) return;
    const end = placeOf(event);
    onBrush(Math.abs(end - start.current) < MIN_BRUSH_WIDTH ? undefined : [start.current, end]);
  }
  const side = isLast ? 1 : -1;
  const text = (at: number, words: string, className?: string) => (
    <text
      key={`${className} ${at}`}
      className={className}
      x={7 * side}
      y={down(at) + 3}
      style={{ textAnchor: isLast ? "start" : "end" }}
    >
      {shortened(words, Math.min(room, 110))}
    </text>
  );
  return (
    <>
      <text className="axis-title">
        <title>{title}</title>
        {linesOf(title, room).map((line, index, { length }) => (
          <tspan key={line} x={0} y={length > 1 ? 9 + 11 * index : 15}>
            {line}
          </tspan>
        ))}
      </text>
      <line className="axis" y1={down(0)} y2={down(1)} />
      {ticks.map(([at]) => (
        <line key={at} className="axis" x2={3 * side} y1={down(at)} y2={down(at)} />
      ))}
      {ticks
        .filter(([at]) => !shown || Math.abs(down(at) - down(place(shown))) > 11)
        .map(([at, words]) => text(at, words))}
      {shown && text(place(shown), label(shown), "reading")}
      {brush && (
        <rect
          className="brush"
          x={-5}
          width={10}
          rx={2}
          y={down(Math.max(...brush))}
          height={Math.abs(down(brush[0]) - down(brush[1]))}
        />
      )}
      <rect
        className="handle"
        data-axis={title}
        x={-12}
        width={24}
        y={TOP - 10}
        height={HEIGHT - TOP + 10}
        onPointerDown={begin}
        onPointerMove={drag}
        onPointerUp={drag}
      />
    </>
  );
}
