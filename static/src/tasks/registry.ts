/** Each file in `views` is how the page shows the task of its name. No other code knows one task from another. */

import type { ComponentType, ReactNode } from "react";
import type { JobData } from "../api/types";
import type { AnswerPartProps, Prediction } from "../checkpoints/Answer";
import type { Example, Head, Subject } from "../evaluations/queries";

export type Task = NonNullable<JobData["task"]>;

export interface TaskView {
  label: string;
  about: string;
  /** Its place in a list of the tasks. */
  order: number;
  hasNoTarget?: boolean;
  takesSeveral?: boolean;
  /** Its samples are windows of a series. */
  isTimed?: boolean;
  /** It gives a few classes or numbers for a whole image. */
  suitsBackbone?: boolean;
  /** A row gets one class or any number of labels, and so is right or wrong. */
  chooses?: "class" | "label";

  /** A prediction in a few words, and what is shown below them. */
  headline?: (prediction: Prediction) => string | undefined;
  Answer?: ComponentType<AnswerPartProps>;

  /** The sections of an evaluation. */
  sections?: Record<string, ComponentType<Subject>>;
  /** The titles of the images that the server draws of an evaluated row, by their `kind`. */
  drawings?: Record<string, string>;
  formatError?: (error: number) => string;
  /** What the dialog of an evaluated row says of its answer, and draws below that. By default, the error. */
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
