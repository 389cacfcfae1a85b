import { Button, Group, Text } from "@mantine/core";
import { useMutation, useQuery } from "@tanstack/react-query";
import { api, reply } from "../api/client";
import { checkpointQuery, ofCheckpoint, queryClient, refresh } from "../api/queries";
import { notifyFailure } from "../shell/dialogs";

/** Lists the queries whose answers depend on a checkpoint's threshold. */
const AT_A_THRESHOLD: unknown[] = ["signature", "prediction", "explanation", "importance"];

interface KeepThresholdProps {
  checkpointId: number;
  /** Gives the threshold that is being tried, if any is. */
  tried: number | undefined;
}

/** Offers to keep a threshold in a checkpoint, and to reset one that is kept. */
export function KeepThreshold({ checkpointId, tried }: KeepThresholdProps) {
  const kept = useQuery(checkpointQuery(checkpointId)).data?.threshold ?? null;
  const keeping = useMutation({
    mutationFn: (threshold: number | null) =>
      reply(
        api.PUT("/api/checkpoints/{ref}/threshold", { ...ofCheckpoint(checkpointId), body: { threshold } }),
      ),
    onSuccess: () =>
      Promise.all([
        refresh("checkpoints"),
        queryClient.invalidateQueries({ predicate: ({ queryKey }) => AT_A_THRESHOLD.includes(queryKey[0]) }),
      ]),
    onError: notifyFailure("The threshold could not be changed"),
  });
  const canKeep = tried !== undefined && tried > 0 && tried < 1 && tried !== kept;
  if (!canKeep && kept === null) return null;
  const button = { variant: "default", size: "compact-xs", disabled: keeping.isPending };
  return (
    <Group gap="xs">
      {canKeep && (
        <Button {...button} onClick={() => keeping.mutate(tried)}>
          Keep this threshold
        </Button>
      )}
      <Text size="xs" c="dimmed" role="status" aria-label="Kept threshold">
        {kept === null
          ? "For the checkpoint’s predictions and downloads."
          : `The checkpoint keeps a threshold of ${kept}.`}
      </Text>
      {kept !== null && (
        <Button {...button} onClick={() => keeping.mutate(null)}>
          Reset the threshold
        </Button>
      )}
    </Group>
  );
}
