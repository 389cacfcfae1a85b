import type { Dataset, JobData } from "../api/types";

export type Task = NonNullable<JobData["task"]>;

export const TASKS: Record<Task, { label: string; about: string }> = {
  classification: { label: "Classification", about: "One class for each row." },
  regression: { label: "Regression", about: "A number, or several." },
  multilabel: { label: "Multilabel", about: "Any number of labels for each row." },
  forecasting: { label: "Forecasting", about: "The next values of a series." },
  reconstruction: { label: "Reconstruction", about: "The input itself, to find unusual rows." },
  segmentation: { label: "Segmentation", about: "A class for each pixel." },
};

export function listed(names: string | string[] | null | undefined): string[] {
  return typeof names === "string" ? [names] : (names ?? []);
}

export function takesSeveral(task: Task | null | undefined): boolean {
  return task === "regression" || task === "multilabel" || task === "forecasting";
}

/** Every column that the job predicts. */
export function targetsOf({ target, targets }: JobData): string[] {
  return targets ? Object.values(targets).flatMap((head) => listed(head.target)) : listed(target);
}

export function columnsOfType(dataset: Dataset, ...types: string[]): string[] {
  return dataset.columns.filter(({ type }) => types.includes(type)).map(({ name }) => name);
}
