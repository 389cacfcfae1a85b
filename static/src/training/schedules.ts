/** The learning-rate schedules that the form offers, each with settings that suit a short run. */

interface Schedule {
  label: string;
  description: string;
  settings?: (job: { epochs: number; optimizer: string }) => Record<string, unknown>;
}

export const CONSTANT = "Constant";

export const SCHEDULES: Record<string, Schedule> = {
  [CONSTANT]: { label: "Constant rate", description: "" },
  CosineAnnealingLR: { label: "Cosine", description: "Falls smoothly towards 0." },
  OneCycleLR: {
    label: "One cycle",
    description: "Rises to the rate, then falls.",
    // Adagrad has no momentum to cycle.
    settings: ({ optimizer }) => ({ cycle_momentum: optimizer !== "Adagrad" }),
  },
  StepLR: {
    label: "Steps",
    description: "A tenth after each third of the run.",
    settings: ({ epochs }) => ({ step_size: Math.ceil(epochs / 3) }),
  },
  ExponentialLR: {
    label: "Exponential",
    description: "10% less each epoch.",
    settings: () => ({ gamma: 0.9 }),
  },
  ReduceLROnPlateau: {
    label: "On a plateau",
    description: "A tenth after 3 epochs with no gain.",
    settings: () => ({ patience: 2 }),
  },
};
