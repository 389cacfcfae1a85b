import type { TaskView } from "../registry";

export const view: TaskView = {
  label: "Detection",
  about: "A box and a class for each object in an image.",
  order: 7,
};
