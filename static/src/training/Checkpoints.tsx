import { Stack, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { checkpointsQuery, jobsQuery } from "../api/queries";
import { isActive, type Job } from "../api/types";
import { useSession } from "../editor/session";
import { Loaded } from "../shell/states";
import { CheckpointCard } from "./CheckpointCard";
import { NotTrainedYet } from "./NotTrainedYet";

export function RunCheckpoints({ job }: { job: Job }) {
  const query = useQuery(checkpointsQuery({ job_id: job.id }, isActive(job)));
  return (
    <Loaded query={query} what="the checkpoints">
      {(checkpoints) =>
        checkpoints.length > 0 && (
          <Stack gap={6}>
            <h2 className="eyebrow">Checkpoints</h2>
            {checkpoints.map((checkpoint) => (
              <CheckpointCard key={checkpoint.id} checkpoint={checkpoint} job={job} />
            ))}
          </Stack>
        )
      }
    </Loaded>
  );
}

export function ModelCheckpoints() {
  const model_id = useSession().model.id;
  const jobs = useQuery(jobsQuery(model_id)).data ?? [];
  const query = useQuery(checkpointsQuery({ model_id }, jobs.some(isActive)));
  return (
    <Loaded query={query} what="the checkpoints">
      {(checkpoints) =>
        checkpoints.length === 0 ? (
          <NotTrainedYet title="No checkpoints yet">
            A run saves its weights after every epoch. Name or download them here.
          </NotTrainedYet>
        ) : (
          <Stack gap={6}>
            <Text size="xs" c="dimmed" mb={4}>
              Each run keeps its best and its last weights. Name a checkpoint to keep it for good.
            </Text>
            {checkpoints.map((checkpoint) => (
              <CheckpointCard
                key={checkpoint.id}
                checkpoint={checkpoint}
                job={jobs.find(({ id }) => id === checkpoint.job_id)}
              />
            ))}
          </Stack>
        )
      }
    </Loaded>
  );
}
