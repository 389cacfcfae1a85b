/** Offers to predict a test split that has no target, as a contest's has not. */

import { Button, Group, Stack, Text } from "@mantine/core";
import { IconDownload } from "@tabler/icons-react";
import { useMutation, useQuery } from "@tanstack/react-query";
import { unlabelledQuery } from "../api/queries";
import { isActive, type Job } from "../api/types";
import { fetchAndSave } from "../api/upload";
import { CopyAsCode } from "../shell/CopyAsCode";
import { counted } from "../shell/format";
import { Warnings } from "../shell/Message";
import { Failure } from "../shell/states";

export function PredictUnlabelled({ checkpointId }: { checkpointId: number }) {
  const rows = useQuery(unlabelledQuery(checkpointId)).data?.rows;
  const path = `/checkpoints/${checkpointId}/unlabelled/download`;
  const saving = useMutation({ mutationFn: () => fetchAndSave(path) });
  if (!rows) return null;
  return (
    <Stack component="section" aria-label="Rows with no target" className="card" gap={6} p="xs">
      <Text size="sm" role="status">
        {saving.data
          ? `Saved ${saving.data.name} to your downloads.`
          : "The test split has no target. You get it back with its ids and the predictions."}
      </Text>
      <Group gap={4} wrap="nowrap">
        <Button
          variant="default"
          leftSection={<IconDownload size={14} />}
          loading={saving.isPending}
          onClick={() => saving.mutate()}
        >
          Predict {counted(rows, "test row")}
        </Button>
        <CopyAsCode request={{ method: "GET", path, saves: true }} />
      </Group>
      {saving.error && <Failure title="These rows could not be predicted" error={saving.error} />}
      {saving.data && <Warnings texts={saving.data.warnings} />}
    </Stack>
  );
}

export function PredictUnlabelledOfRun({ job }: { job: Job }) {
  const id = job.best_checkpoint_id ?? job.last_checkpoint_id;
  return id === null || isActive(job) ? null : <PredictUnlabelled key={id} checkpointId={id} />;
}
