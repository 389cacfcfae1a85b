/** Puts times on a chart's x axis. Dates are read and written as UTC, whatever the browser's zone is. */

export interface TimeAxis {
  unit: string;
  scale: "dates" | "numbers";
  x: number[];
}

const ISO_DATE = /^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(Z|[-+]\d\d:\d\d)?)?$/;

const zoneOf = (time: string | number) => ISO_DATE.exec(String(time))?.[1];

/** Returns a date in seconds from 1970, a number as it is, or NaN for any other text. */
export function momentOf(time: string | number): number {
  if (typeof time === "number" || !ISO_DATE.test(time)) return time === "" ? NaN : Number(time);
  return Date.parse(time.length > 10 ? `${time.replace(" ", "T")}${zoneOf(time) ? "" : "Z"}` : time) / 1000;
}

/** Returns an axis that shows all times in the last one's zone, so that it never runs backwards. */
export function timeAxis(times: (string | number)[], unit: string): TimeAxis {
  const zone = times.map(zoneOf).findLast(Boolean);
  const offset = zone ? -momentOf(`1970-01-01T00:00${zone}`) : 0;
  return {
    unit: zone ? `${unit} (UTC${offset ? zone : ""})` : unit,
    scale: times.some((time) => ISO_DATE.test(String(time))) ? "dates" : "numbers",
    x: times.map((time) => momentOf(time) + (zoneOf(time) ? offset : 0)),
  };
}

export function formatMoment(seconds: number): string {
  return new Date(1000 * seconds)
    .toISOString()
    .slice(0, 19)
    .replace("T", " ")
    .replace(/( 00:00)?:00$/, "");
}
