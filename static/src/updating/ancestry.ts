import type { Dataset } from "../api/types";

/** Returns the ids of the datasets that one grew from, its parent first. */
export function ancestry({ parent_id }: Dataset, datasets: Dataset[]): number[] {
  if (parent_id === null) return [];
  const parent = datasets.find(({ id }) => id === parent_id);
  return [parent_id, ...(parent ? ancestry(parent, datasets) : [])];
}
