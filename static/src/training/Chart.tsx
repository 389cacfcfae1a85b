import "./chart.css";

import { useComputedColorScheme } from "@mantine/core";
import { useElementSize } from "@mantine/hooks";
import { useEffect, useState } from "react";
import UPlot from "uplot";
import { formatMetric } from "../shell/format";

export type Sample = [epoch: number, training: number | null, validation: number | null];

interface ChartProps {
  title: string;
  metric: string;
  epochs: number;
  samples: Sample[];
}

const COLORS = {
  light: { training: "#8b93a1", validation: "#4263eb", grid: "#eceef1", text: "#666d7a" },
  dark: { training: "#858b99", validation: "#91a7ff", grid: "#2b2e36", text: "#979ca8" },
};
const EPOCH_STEPS = [0, 1, 2, 3, 4, 5, 6].flatMap((power) => [1, 2, 5].map((digit) => digit * 10 ** power));
const MOST_DOTS = 30;

function options(
  metric: string,
  epochs: number,
  colors: typeof COLORS.light,
  onPoint: (index: number | null) => void,
): UPlot.Options {
  const axis = {
    stroke: colors.text,
    font: "10px Inter, system-ui, sans-serif",
    ticks: { show: false },
    grid: { stroke: colors.grid, width: 1 },
    gap: 3,
  };
  const line = (stroke: string): UPlot.Series => ({
    stroke,
    width: 1.75,
    spanGaps: true,
    points: {
      show: true,
      size: 4,
      fill: stroke,
      filter: ({ data: [xs] }) =>
        [...xs].flatMap((x, index) => (Number.isInteger(x) && xs.length <= MOST_DOTS ? [index] : [])),
    },
  });
  return {
    width: 0,
    height: 0,
    padding: [8, 12, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false } },
    scales: { x: { time: false, range: [0, epochs] } },
    axes: [
      { ...axis, size: 20, space: 36, incrs: EPOCH_STEPS },
      { ...axis, size: 42, space: 24, values: (_, ticks) => ticks.map((tick) => formatMetric(metric, tick)) },
    ],
    series: [{}, line(colors.training), line(colors.validation)],
    hooks: { setCursor: [({ cursor }) => onPoint(cursor.idx ?? null)] },
  };
}

/** A metric by epoch. The legend reads the latest values, or those under the pointer. */
export function Chart({ title, metric, epochs, samples }: ChartProps) {
  const colors = COLORS[useComputedColorScheme()];
  const { ref, width, height } = useElementSize<HTMLDivElement>();
  const [host, setHost] = useState<HTMLDivElement | null>(null);
  const [plot, setPlot] = useState<UPlot>();
  const [pointed, setPointed] = useState<number | null>(null);

  useEffect(() => {
    if (!host) return;
    const made = new UPlot(options(metric, epochs, colors, setPointed), [[], [], []], host);
    setPlot(made);
    return () => made.destroy();
  }, [host, metric, epochs, colors]);
  useEffect(() => plot?.setSize({ width, height }), [plot, width, height]);
  useEffect(() => {
    plot?.setData([
      samples.map(([epoch]) => epoch),
      samples.map((sample) => sample[1]),
      samples.map((sample) => sample[2]),
    ]);
  }, [plot, samples]);

  const under = pointed === null ? undefined : samples[pointed];
  function key(label: "training" | "validation", column: 1 | 2) {
    const value = (under ?? samples.findLast((sample) => sample[column] !== null))?.[column] ?? null;
    if (value === null) return null;
    return (
      <span className="chart-key" style={{ borderColor: colors[label] }}>
        {label} <b>{formatMetric(metric, value)}</b>
      </span>
    );
  }
  return (
    <figure className="chart figures" aria-label={title}>
      <figcaption>
        <strong>
          {title}
          {under && ` at ${Math.ceil(under[0])}`}
        </strong>
        {key("training", 1)}
        {key("validation", 2)}
      </figcaption>
      <div ref={ref} className="chart-area">
        <div ref={setHost} />
      </div>
    </figure>
  );
}
