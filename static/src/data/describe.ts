import type { Dataset } from "../api/types";
import { counted, formatCount, formatShape } from "../shell/format";

export function describeDataset({ status, progress, rows, columns, splits }: Dataset): string {
  if (status === "importing") return `Importing… ${Math.floor(100 * (progress ?? 0))}%`;
  if (status === "failed") return "The import failed";
  const parts = Object.entries(splits).map(([split, count]) => `${formatCount(count)} ${split}`);
  return `${counted(rows, "row")}${parts.length > 1 ? ` (${parts.join(", ")})` : ""}, ${counted(columns.length, "column")}`;
}

export function describeColumn({ type, classes, shape, prose }: Dataset["columns"][number]): string {
  if (prose) return "prose";
  if (shape) return `${type}, ${formatShape(shape)}`;
  return classes ? counted(classes.length, "class", "classes") : type;
}

export function columnNames(dataset: Dataset | undefined): string[] {
  return dataset?.columns.map((column) => column.name) ?? [];
}

/**
 * Returns a target only where the files leave no doubt of it. By custom an NPZ's is `y`, which in a table may
 * as well be a place.
 */
export function evidentTarget(dataset: Dataset): string | null {
  if (dataset.columns[0]?.prose) return dataset.columns[0].name;
  const names = ["label", "mask", "boxes", "target", ...(dataset.reading ? [] : ["y"])];
  return columnNames(dataset).find((name) => names.includes(name)) ?? null;
}
