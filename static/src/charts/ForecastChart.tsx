import { formatNumber } from "../shell/format";
import { Chart, type Line } from "./Chart";
import type { TimeAxis } from "./times";

interface ForecastChartProps {
  title: string;
  /** Holds the times of the history, then those of the forecast. */
  axis: TimeAxis;
  history: Line["y"];
  forecast: number[];
  actual?: number[];
}

/** Draws a forecast as the continuation of its history. */
export function ForecastChart({
  title,
  axis: { x, ...axis },
  history,
  forecast,
  actual,
}: ForecastChartProps) {
  const onward = (label: string, color: number, values: number[]): Line => ({
    label,
    color,
    x: x.slice(history.length - 1),
    y: [history.at(-1) ?? null, ...values],
  });
  const lines: Line[] = [
    { label: "history", color: "muted", x: x.slice(0, history.length), y: history },
    onward("forecast", 0, forecast),
    ...(actual ? [onward("actual", 1, actual)] : []),
  ];
  return <Chart {...axis} title={title} format={formatNumber} lines={lines} />;
}
