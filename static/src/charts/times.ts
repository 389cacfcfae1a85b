/** Times on a chart's x axis. A date has no zone, so it is read and written as UTC, whatever the browser's is. */

export interface TimeAxis {
  unit: string;
  scale: "dates" | "numbers";
  x: number[];
}

const ISO_DATE = /^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?$/;

/** A date in seconds from 1970, or a number. NaN for any other text. */
export function momentOf(time: string | number): number {
  if (typeof time === "number" || !ISO_DATE.test(time)) return time === "" ? NaN : Number(time);
  return Date.parse(time.length > 10 ? `${time.replace(" ", "T")}Z` : time) / 1000;
}

export function timeAxis(times: (string | number)[], unit: string): TimeAxis {
  return {
    unit,
    scale: times.some((time) => ISO_DATE.test(String(time))) ? "dates" : "numbers",
    x: times.map(momentOf),
  };
}

export function formatMoment(seconds: number): string {
  return new Date(1000 * seconds)
    .toISOString()
    .slice(0, 19)
    .replace("T", " ")
    .replace(/( 00:00)?:00$/, "");
}
