/** The editor's panel of checkpoints. */

import { Button, FileButton, Group, Stack, Text } from "@mantine/core";
import { IconUpload } from "@tabler/icons-react";
import { useMutation, useQuery } from "@tanstack/react-query";
import { useRef, useState } from "react";
import { checkpointsQuery, jobsQuery, refresh } from "../api/queries";
import { isActive } from "../api/types";
import { upload } from "../api/upload";
import { CheckpointCard } from "../checkpoints/CheckpointCard";
import { useSession } from "../editor/session";
import { CopyCurl } from "../shell/CopyCurl";
import { Pager, usePaging } from "../shell/paging";
import { Failure, Loaded, Waiting } from "../shell/states";
import { NotTrainedYet } from "./NotTrainedYet";

export function ModelCheckpoints() {
  const model_id = useSession().model.id;
  const paging = usePaging(20);
  const jobs = useQuery(jobsQuery(model_id)).data ?? [];
  const query = useQuery(checkpointsQuery({ model_id, ...paging.range }, jobs.some(isActive)));
  return (
    <Stack gap={6}>
      <Loaded query={query} what="the checkpoints">
        {({ items, total }) =>
          total === 0 ? (
            <NotTrainedYet title="No checkpoints yet">
              A run saves its weights after every epoch. Try, name or download them here.
            </NotTrainedYet>
          ) : (
            <>
              <Text size="xs" c="dimmed" mb={4}>
                Each run keeps its best and its last weights. Name a checkpoint to keep it for good.
              </Text>
              {items.map((checkpoint) => (
                <CheckpointCard
                  key={checkpoint.id}
                  checkpoint={checkpoint}
                  job={jobs.find(({ id }) => id === checkpoint.job_id)}
                />
              ))}
              <Pager paging={paging} total={total} />
            </>
          )
        }
      </Loaded>
      <UploadWeights />
    </Stack>
  );
}

function UploadWeights() {
  const session = useSession();
  const forgetFile = useRef<() => void>(null);
  const [sent, setSent] = useState(0);
  const form = { model_id: session.model.id };
  const sending = useMutation({
    async mutationFn(file: File) {
      // The weights must fit the canvas as it is now.
      await session.flush();
      await upload("/checkpoints", [file], { form, onProgress: setSent });
      await refresh("checkpoints");
    },
    onSettled: () => forgetFile.current?.(),
  });
  if (sending.isPending) return <Waiting label="Uploading the weights" done={sent} />;
  return (
    <>
      <Group gap={4} justify="center" mt={4}>
        <FileButton
          resetRef={forgetFile}
          accept=".safetensors,.npz"
          onChange={(file) => file && sending.mutate(file)}
        >
          {(props) => (
            <Button {...props} variant="default" leftSection={<IconUpload size={14} />}>
              Upload weights
            </Button>
          )}
        </FileButton>
        <CopyCurl request={{ method: "POST", path: "/checkpoints", files: ["weights.safetensors"], form }} />
      </Group>
      {sending.error && <Failure title="These weights could not be added" error={sending.error} />}
    </>
  );
}
