// Made once, since the editor or a list's search formats thousands of figures at each keystroke.
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const TENTHS = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const SHARE = new Intl.NumberFormat("en", { style: "percent", maximumFractionDigits: 1 });
const SIGNIFICANT = new Map<number, Intl.NumberFormat>();

export function formatCount(count: number): string {
  return WHOLE.format(Math.round(count));
}

export function formatCompact(count: number): string {
  return COMPACT.format(count);
}

export function counted(count: number, noun: string, plural = `${noun}s`): string {
  return `${formatCount(count)} ${count === 1 ? noun : plural}`;
}

export function formatShape(shape: number[]): string {
  return shape.length > 0 ? shape.join("×") : "scalar";
}

/** Formats a size in 1,024s, as the server's limits and refusals count. */
export function formatBytes(bytes: number): string {
  const [unit, power] = bytes < 1024 ** 2 ? ["KB", 1] : bytes < 1024 ** 3 ? ["MB", 2] : ["GB", 3];
  return `${TENTHS.format(bytes / 1024 ** power)} ${unit}`;
}

export function formatTime(iso: string): string {
  return new Date(iso).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

export function formatNumber(value: number, digits = 4): string {
  const size = Math.abs(value);
  if (size === 0) return "0"; // Else -0 keeps its sign.
  if (size < 1e-4 || size >= 1e9) return value.toExponential(Math.min(digits - 1, 2)).replace(/\.?0+e/, "e");
  if (size >= 10 ** digits) return WHOLE.format(value);
  const format = SIGNIFICANT.get(digits) ?? new Intl.NumberFormat("en", { maximumSignificantDigits: digits });
  SIGNIFICANT.set(digits, format);
  return format.format(value);
}

export function formatShare(share: number): string {
  return SHARE.format(share);
}

export function formatDuration(seconds: number): string {
  const minutes = Math.round(seconds / 60);
  if (seconds < 90) return `${Math.ceil(seconds)} s`;
  return minutes < 90 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** Returns up to a few items in a sentence, and a count of the rest. */
export function formatList(items: string[], maximum = 6): string {
  const rest = items.length > maximum ? [`${formatCount(items.length - maximum)} more`] : [];
  return new Intl.ListFormat("en-GB").format([...items.slice(0, maximum), ...rest]);
}

/** Returns `out_features` as "Out features". */
export function titleOf(key: string): string {
  return key.charAt(0).toUpperCase() + key.slice(1).replaceAll("_", " ");
}
