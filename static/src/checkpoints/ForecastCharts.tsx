import type { Signature } from "../api/types";
import { ForecastChart } from "../charts/ForecastChart";
import { momentOf, timeAxis } from "../charts/times";
import { withPoint } from "../document/numbers";
import { headsOf, type Prediction } from "./Answer";
import type { TypedRow } from "./rows";

interface ForecastProps {
  history: TypedRow[];
  prediction: object;
  signature: Signature;
}

/** Draws each forecast column, as the continuation of its history. */
export function ForecastCharts({ history: rows, prediction, signature }: ForecastProps) {
  const time = signature.times[0] ?? "";
  const timeOf = (row: TypedRow) => String(row[time] ?? "").trim();
  return headsOf(prediction, signature).flatMap(([{ columns }, { value = [], low, high, times = [] }]) => {
    const values = [value].flat(2);
    // Rows at the end with no target are the times to forecast.
    const hasTarget = (row: TypedRow) => columns.some((column) => String(row[column] ?? "").trim());
    const observed = (all: TypedRow[]) => all.slice(0, all.findLastIndex(hasTarget) + 1);
    const history = observed(rows);
    const sorted = observed(rows.toSorted((a, b) => momentOf(timeOf(a)) - momentOf(timeOf(b))));
    const timed = timeAxis([...sorted.map(timeOf), ...times], time);
    // Times that only the server can read, or that are being typed, give way to the rows' numbers.
    const isTimed = times.length > 0 && timed.x.every((x, index) => x > (timed.x[index - 1] ?? -Infinity));
    const counted = Array.from(
      { length: history.length + values.length / columns.length },
      (_, row) => row + 1,
    );
    const own = (all: Prediction["value"], place: number) =>
      [all ?? []].flat(2).filter((_, index) => index % columns.length === place);
    return columns.map((column, place) => (
      <ForecastChart
        key={column}
        title={column}
        axis={isTimed ? timed : timeAxis(counted, "row")}
        history={(isTimed ? sorted : history)
          .map((row) => (row[column] ? Number(withPoint(String(row[column]))) : NaN))
          .map((y) => (Number.isFinite(y) ? y : null))}
        forecast={own(value, place)}
        band={low === undefined ? undefined : [own(low, place), own(high, place)]}
      />
    ));
  });
}
