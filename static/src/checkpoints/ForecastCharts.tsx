import type { Signature } from "../api/types";
import { Chart, type Line } from "../charts/Chart";
import { formatNumber } from "../shell/format";
import { headsOf } from "./Answer";
import type { TypedRow } from "./rows";

interface ForecastProps {
  history: TypedRow[];
  prediction: object;
  signature: Signature;
}

function rowLine(label: string, color: Line["color"], first: number, y: Line["y"]): Line {
  return { label, color, x: y.map((_, index) => first + index), y };
}

/** Each forecast column, as the continuation of its history. */
export function ForecastCharts({ history, prediction, signature }: ForecastProps) {
  return headsOf(prediction, signature).flatMap(([{ columns }, { value = [] }]) => {
    const values = [value].flat(2);
    return columns.map((column, place) => {
      const past = history
        .map((row) => (row[column] ? Number(row[column]) : NaN))
        .map((y) => (Number.isFinite(y) ? y : null));
      const ahead = values.filter((_, index) => index % columns.length === place);
      const lines = [
        rowLine("history", "muted", 1, past),
        rowLine("forecast", 0, past.length, [past.at(-1) ?? null, ...ahead]),
      ];
      return <Chart key={column} title={column} unit="row" format={formatNumber} lines={lines} />;
    });
  });
}
