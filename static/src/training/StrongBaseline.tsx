/** Says how a run's best checkpoint compares with boosted trees or, for text, a linear model. */

import { Stack, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { strongBaselineQuery } from "../api/queries";
import type { components } from "../api/schema";
import { isActive, type Job } from "../api/types";
import { formatShare } from "../shell/format";
import { Message, Warnings } from "../shell/Message";
import { bareName, formatMetric, metricTitle } from "./metrics";

type Comparison = components["schemas"]["BaselineComparison"];

export function useStrongBaseline(job: Job) {
  return useQuery(strongBaselineQuery(job)).data;
}

function describe({ metric, network, baseline, better, is_clear }: Comparison, name: string): string {
  const bare = bareName(metric);
  const figures = `${metricTitle(bare)} ${formatMetric(bare, network)} against ${formatMetric(bare, baseline)}`;
  if (better === "neither") return `The network ties with ${name}. ${figures}.`;
  if (is_clear) return `The network ${better === "network" ? "beats" : "loses to"} ${name}. ${figures}.`;
  const side = better === "network" ? "ahead of" : "behind";
  return `The network is ${side} ${name}, but within the noise of these rows. ${figures}.`;
}

function adviceFor(job: Job): string {
  const wasImproving = job.best_metrics.epoch === job.epochs;
  const steps = [wasImproving && "more epochs", !job.folds && "cross-validation folds", "a search"].filter(
    Boolean,
  );
  return `Try ${steps.join(", ")} or another template.`;
}

export function StrongBaseline({ job }: { job: Job }) {
  const strong = useStrongBaseline(job);
  if (!strong?.name || !("val_loss" in job.best_metrics)) return null;
  const { name, status, reason, comparisons = [], training_share } = strong;
  const isLost = (each: Comparison) => each.better === "baseline" && each.is_clear && !isActive(job);
  const notes = {
    queued: `The network will be compared with ${name} once no run is training on the CPU.`,
    running: `Fitting ${name} to compare with…`,
    unavailable: `There is no comparison with ${name}. ${reason}`,
    ready:
      (training_share ?? 1) < 1 &&
      `That baseline learnt from a sample: ${formatShare(training_share ?? 1)} of the training rows.`,
  };
  return (
    <Stack gap={4} role="status" aria-label="Strong baseline">
      <Warnings
        texts={comparisons.filter(isLost).map((each) => `${describe(each, name)} ${adviceFor(job)}`)}
      />
      {comparisons
        .filter((each) => !isLost(each))
        .map((each) => (
          <Text key={each.metric} size="xs">
            {describe(each, name)}
          </Text>
        ))}
      {notes[status] && (
        <Text size="xs" c="dimmed">
          <Message text={notes[status]} />
        </Text>
      )}
    </Stack>
  );
}
