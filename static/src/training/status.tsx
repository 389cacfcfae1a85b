/** Tells how a run stands, as the editor's panel and the run's own page both tell it. */

import { Badge, Button, Group, Progress as ProgressBar, Stack, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { devicesQuery, queueQuery } from "../api/queries";
import { isActive, type Job } from "../api/types";
import { counted, formatCount, formatDuration, titleOf } from "../shell/format";
import { Message, Warnings } from "../shell/Message";
import { Failure } from "../shell/states";
import { forecasts } from "../tasks/registry";
import type { Progress } from "./events";
import { freshStart } from "./fresh";
import { useHealth } from "./health";
import { formatMetric, headlineOf, keyOf, losesToBaseline, metricTitle } from "./metrics";
import { useRunAgain } from "./RunControls";

const STATUS_COLORS = new Map([
  ["running", "var(--accent)"],
  ["succeeded", "var(--good)"],
  ["failed", "var(--mantine-color-error)"],
  ["paused", "var(--warning)"],
]);

interface StatusBadgeProps {
  job: Pick<Job, "status"> | Job;
  isLive?: boolean;
  label?: string;
}

/** Says how a finished forecast lost to its baseline, if it did. Repeating the past would then serve better. */
export function lostForecast({ status, data, best_metrics, baseline, monitor }: Job): string | undefined {
  if (status !== "succeeded" || !forecasts(data)) return undefined;
  const score = headlineOf(best_metrics, {}, "validation", monitor);
  const naive = score && baseline?.metrics[keyOf(score.name, "validation")];
  if (!score || naive === undefined || !losesToBaseline(score.name, score.value, naive)) return undefined;
  const figures = [score.value, naive].map((value) => formatMetric(score.name, value)).join(" against ");
  return `This forecast is worse than ${baseline?.name}: ${metricTitle(score.name)} ${figures}. Try more history, columns that are known ahead or another template. Some series have no pattern to learn.`;
}

export function StatusBadge({ job, isLive = false, label = "Run status" }: StatusBadgeProps) {
  const isBeaten = "best_metrics" in job && lostForecast(job) !== undefined;
  const color = isBeaten
    ? "var(--warning)"
    : (STATUS_COLORS.get(job.status) ?? "var(--mantine-color-dimmed)");
  return (
    <Badge
      {...(isLive && { role: "status", "aria-label": label })}
      flex="none"
      miw="max-content"
      c={`color-mix(in srgb, ${color} 85%, var(--mantine-color-text))`}
      bg={`color-mix(in srgb, ${color} 10%, var(--mantine-color-body))`}
    >
      {isBeaten ? "Lost to baseline" : titleOf(job.status)}
    </Badge>
  );
}

export function shareDone(job: Job, step = job.step): number {
  return step / (job.steps_per_epoch * job.epochs);
}

function useActivity(job: Job, progress: Progress | null): string {
  const ahead = useQuery(queueQuery).data?.findIndex(({ id }) => id === job.id) ?? 0;
  const speed = progress?.samples_per_second ?? job.samples_per_second;
  if (job.waiting_for) return "Waiting for the cluster";
  if (job.status === "queued")
    return ahead > 0 ? `Waiting for ${counted(ahead, "run")} before it` : "Starting…";
  if (job.feature_progress) {
    const { done, rows } = job.feature_progress;
    return `Running the frozen layers: ${formatCount(done)} of ${counted(rows, "row")}`;
  }
  // An epoch can be too short for any report of progress, but the time left is known from the first.
  if (job.status === "running" && !progress && job.seconds_left == null) return "Loading data and compiling…";
  const precision = job.precision === "fp32" ? "" : `, ${job.precision}`;
  return speed ? `${formatCount(speed)} samples/s on ${job.backend}${precision}` : "";
}

export function Position({ job, progress }: { job: Job; progress: Progress | null }) {
  const device = useQuery(devicesQuery).data?.find(({ backend }) => backend === job.backend);
  const left =
    job.status === "running" && job.seconds_left ? `, ${formatDuration(job.seconds_left)} left` : "";
  return (
    <Stack gap={4}>
      <ProgressBar
        aria-label="Training progress"
        size="sm"
        value={100 * shareDone(job, Math.max(progress?.step ?? 0, job.step))}
        color={isActive(job) ? undefined : "var(--wire)"}
      />
      <Group justify="space-between" gap={0} className="figures" fz="xs">
        <span>
          <span>
            {formatCount(job.epoch)} of {counted(job.epochs, "epoch")}
          </span>
          {job.stopped_early ? ", stopped early" : left}
        </span>
        <span title={device?.description}>{useActivity(job, progress)}</span>
      </Group>
    </Stack>
  );
}

/** Shows the run's failure, what its health shows, and its warnings. */
export function RunProblems({ job }: { job: Job }) {
  const again = useRunAgain(job);
  // The failure itself already tells of a divergence.
  const findings =
    useHealth(job.id)?.findings.flatMap(({ code, message }) =>
      job.error && code === "divergence" ? [] : message,
    ) ?? [];
  const fresh = freshStart(job.init_report);
  const lost = lostForecast(job);
  const texts = [
    ...(lost ? [lost] : []),
    ...findings,
    ...job.warnings,
    ...(fresh?.isWarning ? [fresh.text] : []),
  ];
  return (
    <>
      {job.waiting_for && (
        <Text size="sm" className="facts" role="status" aria-label="Why it waits">
          <Message text={job.waiting_for} /> <a href="#/nodes">See the nodes</a>
        </Text>
      )}
      {job.error && (
        <Failure title="This run failed" error={job.error}>
          <Button variant="default" loading={again.isPending} onClick={() => again.mutate()}>
            Change the settings
          </Button>
        </Failure>
      )}
      {texts.length > 0 && (
        <section aria-label="Findings">
          <Warnings texts={texts} />
        </section>
      )}
      {fresh && !fresh.isWarning && (
        <Text size="xs" c="dimmed">
          <Message text={fresh.text} />
        </Text>
      )}
    </>
  );
}
