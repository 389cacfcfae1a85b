export function formatCount(count: number): string {
  return Math.round(count).toLocaleString("en");
}

export function formatCompact(count: number): string {
  return count.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
}

export function counted(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function formatShape(shape: number[]): string {
  return shape.length > 0 ? shape.join("×") : "scalar";
}

export function formatBytes(bytes: number): string {
  const [unit, size] =
    bytes < 1e6 ? ["kB", bytes / 1e3] : bytes < 1e9 ? ["MB", bytes / 1e6] : ["GB", bytes / 1e9];
  return `${size.toLocaleString("en", { maximumFractionDigits: 1 })} ${unit}`;
}

export function formatTime(iso: string): string {
  return new Date(iso).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

export function formatMetric(name: string, value: number): string {
  return name.endsWith("accuracy")
    ? value.toLocaleString("en", { style: "percent", maximumFractionDigits: 1 })
    : value.toLocaleString("en", { maximumSignificantDigits: 4 });
}

/** `out_features` as "Out features". */
export function titleOf(key: string): string {
  return key.charAt(0).toUpperCase() + key.slice(1).replaceAll("_", " ");
}
