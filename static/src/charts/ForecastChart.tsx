import { formatNumber } from "../shell/format";
import { Chart, type Line } from "./Chart";
import type { TimeAxis } from "./times";

interface ForecastChartProps {
  title: string;
  /** Holds the times of the history, then those of the forecast. */
  axis: TimeAxis;
  history: Line["y"];
  forecast: number[];
  band?: [low: number[], high: number[]];
  actual?: Line["y"];
}

/** A whole long window would squeeze the forecast against the edge. */
const HISTORY_PER_STEP = 4;
const MIN_HISTORY = 36;

/** Draws a forecast and its band as the continuation of its latest history. */
export function ForecastChart({
  title,
  axis: { x, ...axis },
  history,
  forecast,
  band,
  actual,
}: ForecastChartProps) {
  const joined = (values: Line["y"]) => [history.at(-1) ?? null, ...values];
  const onward = (label: string, color: number, values: Line["y"]): Line => ({
    label,
    color,
    x: x.slice(history.length - 1),
    y: joined(values),
  });
  const first = Math.max(0, history.length - Math.max(MIN_HISTORY, HISTORY_PER_STEP * forecast.length));
  const lines: Line[] = [
    { label: "history", color: "muted", x: x.slice(first, history.length), y: history.slice(first) },
    { ...onward("forecast", 0, forecast), range: band && [joined(band[0]), joined(band[1])] },
    ...(actual ? [onward("actual", 1, actual)] : []),
  ];
  return <Chart {...axis} title={title} format={formatNumber} lines={lines} />;
}
