import type { Dataset, JobData } from "../api/types";

export function listed(names: string | string[] | null | undefined): string[] {
  return typeof names === "string" ? [names] : (names ?? []);
}

/** Returns every column that the job predicts. */
export function targetsOf({ target, targets }: JobData): string[] {
  return targets ? Object.values(targets).flatMap((head) => listed(head.target)) : listed(target);
}

export function columnsOfType(dataset: Dataset, ...types: string[]): string[] {
  return dataset.columns.filter(({ type }) => types.includes(type)).map(({ name }) => name);
}
