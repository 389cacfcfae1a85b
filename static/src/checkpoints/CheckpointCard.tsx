import { Badge, Button, Group, Stack, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { checkpointsQuery } from "../api/queries";
import { type Checkpoint, isActive, type Job } from "../api/types";
import { Pager, usePaging } from "../shell/paging";
import { Loaded } from "../shell/states";
import { describeScore } from "../training/metrics";
import { checkpointTitle, isFromSearch } from "./actions";
import { CheckpointTools } from "./CheckpointTools";

export function describeCheckpoint(checkpoint: Checkpoint, job?: Job): string {
  const { name, epoch, metrics, intervals, validation_rows, members } = checkpoint;
  const source = isFromSearch(checkpoint) ? "From a search" : "Imported";
  const origin = epoch === null ? source : name !== null && `Epoch ${epoch}`;
  const score = describeScore(metrics, intervals, validation_rows, job?.monitor, members);
  const ensemble = members > 1 && !validation_rows && `Ensemble of ${members}`;
  const kept =
    checkpoint.threshold !== null &&
    `${score ? "its threshold has since been set to" : "Threshold"} ${checkpoint.threshold}`;
  return [origin, ensemble, score, kept].filter(Boolean).join(" · ") || "Saved within an epoch";
}

/** Marks the best checkpoint of a run that is no longer training. */
export function BestBadge({ checkpoint, job }: { checkpoint: Checkpoint; job: Job | undefined }) {
  if (!job || isActive(job) || job.best_checkpoint_id !== checkpoint.id) return null;
  return <Badge flex="none">{job.best_by === null ? "Best (last)" : "Best"}</Badge>;
}

export function CheckpointCard({ checkpoint, job }: { checkpoint: Checkpoint; job: Job | undefined }) {
  const title = checkpointTitle(checkpoint);
  return (
    <Group
      component="article"
      aria-label={title}
      className="card"
      gap={0}
      py={5}
      pl={10}
      pr={4}
      wrap="nowrap"
    >
      <Stack gap={0} flex={1} miw={0}>
        <Group gap={6} wrap="nowrap">
          <Text size="sm" fw={500} truncate>
            {title}
          </Text>
          <BestBadge checkpoint={checkpoint} job={job} />
        </Group>
        <Text size="xs" c="dimmed" className="figures">
          {describeCheckpoint(checkpoint, job)}
        </Text>
      </Stack>
      <Button component="a" href={`#/checkpoints/${checkpoint.id}`} variant="subtle" size="compact-xs">
        Try
      </Button>
      <CheckpointTools checkpoint={checkpoint} />
    </Group>
  );
}

export function RunCheckpoints({ job }: { job: Job }) {
  const paging = usePaging(10);
  const query = useQuery(checkpointsQuery({ job_id: job.id, ...paging.range }, isActive(job)));
  return (
    <Loaded query={query} what="the checkpoints">
      {({ items, total }) =>
        total > 0 && (
          <Stack gap={6}>
            <h2 className="eyebrow">Checkpoints</h2>
            {items.map((checkpoint) => (
              <CheckpointCard key={checkpoint.id} checkpoint={checkpoint} job={job} />
            ))}
            <Pager paging={paging} total={total} />
          </Stack>
        )
      }
    </Loaded>
  );
}
