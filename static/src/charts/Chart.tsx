import "./chart.css";

import { useComputedColorScheme } from "@mantine/core";
import { useElementSize } from "@mantine/hooks";
import { useEffect, useMemo, useState } from "react";
import UPlot from "uplot";
import { formatCompact, formatCount } from "../shell/format";
import { formatMoment } from "./times";

export interface Line {
  label: string;
  /** Is `muted`, or an index into the palette, whose first colour is the accent. */
  color: "muted" | number;
  x: number[];
  y: (number | null)[];
  /** Holds the least and the most that each point stands for. */
  range?: [low: (number | null)[], high: (number | null)[]];
}

interface ChartProps {
  title: string;
  /** Says what x counts, such as `epoch`. */
  unit: string;
  /** Says what x is. Without it x is a count, and the axis starts at 0. Dates are seconds from 1970. */
  scale?: "dates" | "numbers";
  lines: Line[];
  format: (value: number) => string;
  /** Gives the end of the x axis, where that is further than the lines have come. */
  until?: number;
  baseline?: number;
  isLogarithmic?: boolean;
}

export const COLORS = {
  light: {
    muted: "#8b93a1",
    grid: "#eceef1",
    text: "#5f6673",
    baseline: "#a15c00",
    palette: ["#4263eb", "#e8590c", "#0ca678", "#ae3ec9", "#c99700", "#1098ad", "#d6336c", "#495057"],
  },
  dark: {
    muted: "#858b99",
    grid: "#2b2e36",
    text: "#979ca8",
    baseline: "#fcc419",
    palette: ["#91a7ff", "#ffa94d", "#38d9a9", "#e599f7", "#ffe066", "#66d9e8", "#f783ac", "#ced4da"],
  },
};
type Colors = typeof COLORS.light;

export const MAX_LINES = COLORS.light.palette.length;
const WHOLE_STEPS = [...Array(10).keys()].flatMap((power) => [1, 2, 5].map((digit) => digit * 10 ** power));
const MAX_DOTS = 30;

/** Formats a number with no commas, since it may be a year. */
function formatPlain(value: number): string {
  return String(Number(value.toPrecision(12)));
}

function formatX(x: number, { scale }: ChartProps): string {
  return scale === "dates" ? formatMoment(x) : scale ? formatPlain(x) : formatCount(Math.ceil(x));
}

function strokeOf({ color }: Pick<Line, "color">, colors: Colors): string {
  return color === "muted" ? colors.muted : (colors.palette[color % MAX_LINES] as string);
}

function seriesOf(line: Line, colors: Colors): UPlot.Series[] {
  const stroke = strokeOf(line, colors);
  const dots = ({ data: [xs] }: UPlot) =>
    xs.length > MAX_DOTS ? [] : [...xs].flatMap((x, index) => (Number.isInteger(x) ? [index] : []));
  const main = {
    stroke,
    width: 1.6,
    spanGaps: true,
    points: { show: true, size: 4, fill: stroke, filter: dots },
  };
  const edge = { stroke: "transparent", spanGaps: true, points: { show: false } };
  return line.range ? [main, edge, { ...edge }] : [main];
}

function options(chart: ChartProps, colors: Colors, onPoint: (x: number | null) => void): UPlot.Options {
  const axis = {
    stroke: colors.text,
    font: "10px Inter, system-ui, sans-serif",
    ticks: { show: false },
    grid: { stroke: colors.grid, width: 1 },
    gap: 3,
  };
  const series: UPlot.Series[] = [{}];
  const bands: UPlot.Band[] = [];
  for (const line of chart.lines) {
    series.push(...seriesOf(line, colors));
    if (line.range)
      bands.push({ series: [series.length - 1, series.length - 2], fill: `${strokeOf(line, colors)}30` });
  }
  if (chart.baseline !== undefined) {
    series.push({ stroke: colors.baseline, width: 1, dash: [4, 4], spanGaps: true, points: { show: false } });
  }
  const labelled = (format: ChartProps["format"]) => (_: UPlot, ticks: (number | null)[]) =>
    ticks.map((tick) => (tick === null ? "" : format(tick)));
  const xAxes = {
    counts: { space: 44, incrs: WHOLE_STEPS, values: labelled(formatCompact) },
    numbers: { space: 60, values: labelled(formatPlain) },
    dates: { space: 100, values: labelled(formatMoment) },
  };
  return {
    width: 0,
    height: 0,
    padding: [8, chart.scale === "dates" ? 30 : 14, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false }, points: { show: false } },
    tzDate: (seconds) => UPlot.tzDate(new Date(1000 * seconds), "Etc/UTC"),
    scales: { x: { time: chart.scale === "dates" }, y: { distr: chart.isLogarithmic ? 3 : 1 } },
    axes: [
      { ...axis, size: 20, ...xAxes[chart.scale ?? "counts"] },
      { ...axis, size: 50, space: chart.isLogarithmic ? 12 : 24, values: labelled(chart.format) },
    ],
    series,
    bands,
    hooks: {
      setCursor: [({ cursor: { idx }, data }) => onPoint(idx == null ? null : (data[0][idx] ?? null))],
    },
  };
}

/** Returns the lines on one x axis, which for a count a last table stretches from 0 to the end. */
function aligned({ lines, until = 1, baseline, isLogarithmic, scale }: ChartProps): UPlot.AlignedData {
  const shown = (values: Line["y"]) => (isLogarithmic ? values.map((y) => (y && y > 0 ? y : null)) : values);
  const tables = lines.map(({ x, y, range = [] }): UPlot.AlignedData => [x, ...[y, ...range].map(shown)]);
  if (scale) return UPlot.join(tables);
  const ends = [0, Math.max(until, ...lines.map(({ x }) => x.at(-1) ?? 0))];
  return UPlot.join([...tables, baseline === undefined ? [ends] : [ends, shown([baseline, baseline])]]);
}

/** Returns a line's latest value, or that at `x`. */
function reading({ x: xs, y }: Line, x: number | null): number | null {
  if (x === null) return y.findLast((value) => value !== null) ?? null;
  return x > (xs.at(-1) ?? 0) ? null : (y[xs.findLastIndex((each) => each <= x)] ?? null);
}

/** Draws curves whose legend reads the latest values, or those under the pointer. */
export function Chart(chart: ChartProps) {
  const { title, unit, lines, format, baseline, isLogarithmic } = chart;
  const colors = COLORS[useComputedColorScheme()];
  const { ref, width, height } = useElementSize<HTMLDivElement>();
  const [host, setHost] = useState<HTMLDivElement | null>(null);
  const [pointed, setPointed] = useState<number | null>(null);
  const [plot, setPlot] = useState<{ drawing: UPlot; layout: string }>();
  const layout = JSON.stringify([
    lines.map(({ color, range }) => [color, !range]),
    baseline,
    isLogarithmic,
    chart.scale,
    title,
  ]);
  const data = useMemo(() => aligned(chart), [chart]);

  // biome-ignore lint/correctness/useExhaustiveDependencies: new values alone must not make a new plot
  useEffect(() => {
    if (!host) return;
    const drawing = new UPlot(options(chart, colors, setPointed), data, host);
    setPlot({ drawing, layout });
    return () => drawing.destroy();
  }, [host, layout, colors]);
  useEffect(() => plot?.drawing.setSize({ width, height }), [plot, width, height]);
  useEffect(() => {
    if (plot?.layout === layout) plot.drawing.setData(data);
  }, [plot, layout, data]);

  const key = (label: string, color: string, value: number | null | undefined) =>
    value != null && (
      <span key={label} className="chart-key" style={{ borderColor: color }}>
        {label} <b>{format(value)}</b>
      </span>
    );
  return (
    <figure className="chart figures" aria-label={title}>
      <figcaption>
        <strong>{title}</strong>
        {lines.map((line) => key(line.label, strokeOf(line, colors), reading(line, pointed)))}
      </figcaption>
      <div ref={ref} className="chart-area">
        <div ref={setHost} />
      </div>
      <div className="chart-foot">
        <span>{pointed === null ? unit : `${unit} ${formatX(pointed, chart)}`}</span>
        {key("baseline", colors.baseline, baseline)}
      </div>
    </figure>
  );
}
