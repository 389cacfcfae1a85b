/** Each file in `views` is how the page shows the task of its name. No other code knows one task from another. */

import type { ComponentType, ReactNode } from "react";
import type { Job, JobData } from "../api/types";
import type { AnswerPartProps, Prediction } from "../checkpoints/Answer";
import type { ScoringProps } from "../checkpoints/Threshold";
import type { EvaluatedHead, Example, Head } from "../evaluations/queries";
import type { Conditions } from "../evaluations/view";

export type Task = NonNullable<JobData["task"]>;

export interface TaskView {
  label: string;
  about: string;
  /** Gives the task's place in a list of the tasks. */
  order: number;
  hasNoTarget?: boolean;
  takesSeveral?: boolean;
  /** Tells whether the samples are windows of a series. */
  isTimed?: boolean;
  /** Tells whether the target is the only input too, and the samples are passages of it. */
  continuesText?: boolean;
  /** Says whether a row gets one class or any number of labels, and so is right or wrong. */
  chooses?: "class" | "label";
  /** Says what a threshold decides, for a task that has one although it chooses no class or label. */
  thresholdMeans?: string;

  /** Gives a prediction in a few words. `Answer` is shown below them. */
  headline?: (prediction: Prediction) => string | undefined;
  Answer?: ComponentType<AnswerPartProps>;
  /** Takes the place of the usual form for trying a checkpoint. */
  TryOut?: ComponentType<ScoringProps>;
  /** Is shown beside a run's curves. */
  RunSection?: ComponentType<{ job: Job }>;
  /** Tells whether `Answer` shows the input's image itself. */
  drawsOnImage?: boolean;

  /** Takes the place of all that an evaluation shows below its scores. */
  Findings?: ComponentType<EvaluatedHead>;
  /** Lists the sections of an evaluation. */
  sections?: Record<string, ComponentType<EvaluatedHead>>;
  /** Tells whether an evaluation has a map of its rows, and their nearest training rows. */
  hasMap?: boolean;
  /** Gives the titles of the images that the server draws of an evaluated row, by their `kind`. */
  drawings?: Record<string, string>;
  /** Shows an evaluated row's own image, with the answer drawn on it. `caption` goes below it in a list. */
  Image?: ComponentType<{ src: string; alt: string; example: Example; isLarge: boolean }>;
  caption?: (example: Example) => string;
  /** Gives the title of the rows that meet some conditions, where the usual words do not fit. */
  describeConditions?: (conditions: Conditions) => string;
  formatError?: (error: number) => string;
  /** Gives what the dialog of an evaluated row says of its answer: by default, the error. `Example` is drawn below. */
  facts?: (head: Head, example: Example) => [string, ReactNode][];
  Example?: ComponentType<{ head: Head; example: Example }>;
}

const FILES = import.meta.glob<TaskView>("./views/*.tsx", { eager: true, import: "view" });

export const TASKS = new Map(
  Object.entries(FILES)
    .sort(([, a], [, b]) => a.order - b.order)
    .map(([path, view]) => [path.slice("./views/".length, -".tsx".length) as Task, view]),
);

/** Returns no traits for a task that is not chosen yet. */
export function taskView(task: string | null | undefined): Partial<TaskView> {
  return TASKS.get(task as Task) ?? {};
}

/** Returns whether a job's target, or any of its heads, is a forecast. */
export function forecasts(data: Pick<JobData, "task" | "targets">): boolean {
  return [data, ...Object.values(data.targets ?? {})].some(({ task }) => taskView(task).isTimed);
}
