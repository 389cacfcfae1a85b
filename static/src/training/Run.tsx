import { Badge, Button, Group, Progress, Stack, Text } from "@mantine/core";
import { IconPlayerPause, IconPlayerPlay, IconPlayerStop } from "@tabler/icons-react";
import { useMutation, useQuery } from "@tanstack/react-query";
import { Link } from "wouter";
import { api, reply } from "../api/client";
import { jobQuery, metricsQuery, queryClient, refresh } from "../api/queries";
import { isActive, type Job } from "../api/types";
import { confirm, notifyFailure } from "../shell/dialogs";
import { formatCount, titleOf } from "../shell/format";
import { Warnings } from "../shell/Message";
import { Failure, Loaded } from "../shell/states";
import { RunCheckpoints } from "./Checkpoints";
import { Curves } from "./Curves";
import { type Live, mergeEpochs, useLive } from "./events";

const STATUS_COLORS = new Map([
  ["running", "indigo"],
  ["succeeded", "teal"],
  ["failed", "red"],
]);

export function Run({ job }: { job: Job }) {
  const live = useLive(job);
  const metrics = useQuery(metricsQuery(job.id));
  const rows = mergeEpochs(metrics.data ?? [], live.epochs);
  return (
    <>
      <Stack gap={6}>
        <Group gap="xs" wrap="nowrap" mih={26}>
          <Badge
            role="status"
            aria-label="Run status"
            color={STATUS_COLORS.get(job.status) ?? "gray"}
            mr="auto"
          >
            {titleOf(job.status)}
          </Badge>
          <RunControls job={job} />
        </Group>
        <Position job={job} live={live} finished={Math.max(job.epoch, rows.length)} />
      </Stack>
      {job.error && (
        <Failure title="This run failed" error={job.error}>
          <Button component={Link} href="/train" variant="default">
            Change the settings
          </Button>
        </Failure>
      )}
      <Warnings texts={job.warnings} />
      <Loaded query={metrics} what="the curves">
        {() => <Curves job={job} rows={rows} trail={live.trail} />}
      </Loaded>
      <RunCheckpoints job={job} />
    </>
  );
}

function activity(job: Job, live: Live): string {
  const speed = live.trail.at(-1)?.samples_per_second ?? job.samples_per_second;
  if (live.isLost) return "Connection lost. Trying again…";
  if (job.status === "queued") return "Waiting for a worker…";
  if (job.status === "running" && live.trail.length === 0) return "Loading data and compiling…";
  return speed ? `${formatCount(speed)} samples/s on ${job.backend}` : "";
}

function Position({ job, live, finished }: { job: Job; live: Live; finished: number }) {
  const step = Math.max(live.trail.at(-1)?.step ?? 0, job.step);
  const done = Math.max(finished, step / job.steps_per_epoch);
  const { type, lr } = job.optimizer;
  const schedule = job.schedule ? ` with ${job.schedule.type}` : "";
  return (
    <>
      <Progress
        aria-label="Training progress"
        size="sm"
        value={(100 * done) / job.epochs}
        color={isActive(job) ? undefined : "var(--wire)"}
      />
      <Group justify="space-between" gap={0} className="figures" fz="xs">
        <span>
          {finished} of {job.epochs} epochs{job.stopped_early && ", stopped early"}
        </span>
        <span>{activity(job, live)}</span>
      </Group>
      <Text size="xs" c="dimmed" mt={-4}>
        {`${type} at ${lr}${schedule}, batch ${job.batch_size}, model version ${job.model_version}`}
      </Text>
    </>
  );
}

type Action = "pause" | "resume" | "cancel";

function RunControls({ job }: { job: Job }) {
  const control = useMutation({
    mutationFn: (action: Action) =>
      reply(api.POST(`/api/jobs/{job_id}/${action}`, { params: { path: { job_id: job.id } } })),
    onSuccess(changed) {
      queryClient.setQueryData(jobQuery(job.id).queryKey, changed);
      void refresh("jobs");
      // A poll can see “paused” before the worker has saved, and this reply comes after.
      void refresh("checkpoints");
    },
    onError: notifyFailure("The run did not respond"),
  });
  const shared = { variant: "default", size: "compact-sm", fz: "xs", disabled: control.isPending };
  const cancel = () =>
    confirm({
      title: `Cancel run ${job.id}?`,
      consequence: "Training stops. The curves and checkpoints so far are kept.",
      verb: "Cancel the run",
      act: () => control.mutate("cancel"),
    });
  if (job.status === "succeeded") return null;
  return (
    <>
      {isActive(job) ? (
        <Button
          {...shared}
          leftSection={<IconPlayerPause size={14} />}
          onClick={() => control.mutate("pause")}
        >
          Pause
        </Button>
      ) : (
        <Button
          {...shared}
          leftSection={<IconPlayerPlay size={14} />}
          onClick={() => control.mutate("resume")}
        >
          Resume
        </Button>
      )}
      {(isActive(job) || job.status === "paused") && (
        <Button {...shared} leftSection={<IconPlayerStop size={14} />} onClick={cancel}>
          Cancel
        </Button>
      )}
    </>
  );
}
