/** Shows the editor's panel of checkpoints. */

import { Button, FileButton, Group, Stack, Text } from "@mantine/core";
import { IconUpload } from "@tabler/icons-react";
import { useMutation, useQuery } from "@tanstack/react-query";
import { useRef, useState } from "react";
import { ApiError } from "../api/client";
import { jobsQuery, listedCheckpointsQuery, refresh } from "../api/queries";
import { type Checkpoint, isActive } from "../api/types";
import { upload } from "../api/upload";
import { CheckpointCard } from "../checkpoints/CheckpointCard";
import { LoadedNames } from "../checkpoints/LoadedNames";
import { useSession } from "../editor/session";
import { CopyAsCode } from "../shell/CopyAsCode";
import { Pager, usePaging } from "../shell/paging";
import { Failure, Loaded, Waiting } from "../shell/states";
import { NotTrainedYet } from "./NotTrainedYet";

export function ModelCheckpoints() {
  const model_id = useSession().model.id;
  const paging = usePaging(20);
  const jobs = useQuery(jobsQuery(model_id)).data ?? [];
  const query = useQuery(listedCheckpointsQuery({ model_id, ...paging.range }, jobs.some(isActive)));
  return (
    <Stack gap={6}>
      <Loaded query={query} what="the checkpoints">
        {({ items, total }) =>
          total === 0 ? (
            <NotTrainedYet title="No checkpoints yet">
              A run saves its weights after every epoch. Try, name or download them here. A search keeps them
              with each trial’s run.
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

function Refused({ error, onPartial }: { error: Error; onPartial: () => void }) {
  const misfit = error instanceof ApiError && error.problems.find(({ code }) => code === "partial_fit");
  if (misfit) {
    return (
      <Failure title="These weights fit only in part" error={misfit.message}>
        <Button variant="default" onClick={onPartial}>
          Load what fits
        </Button>
      </Failure>
    );
  }
  const [sentence = "", ...code] = error.message.split("\n");
  return (
    <Failure title="These weights could not be added" error={code.length > 0 ? sentence : error}>
      {code.length > 0 && <pre className="command">{code.join("\n")}</pre>}
    </Failure>
  );
}

function UploadWeights() {
  const session = useSession();
  const forgetFile = useRef<() => void>(null);
  const [sent, setSent] = useState(0);
  const form = { model_id: session.model.id };
  const sending = useMutation({
    async mutationFn({ file, strict }: { file: File; strict: boolean }) {
      // The weights must fit the canvas as it is now.
      await session.flush();
      const sending = { form: { ...form, strict }, onProgress: setSent };
      const { init_report } = await upload<Checkpoint>("/checkpoints", [file], sending);
      await refresh("checkpoints");
      return init_report;
    },
    onSettled: () => forgetFile.current?.(),
  });
  if (sending.isPending) return <Waiting label="Uploading the weights" done={sent} />;
  return (
    <>
      <Group gap={4} justify="center" mt={4}>
        <FileButton
          resetRef={forgetFile}
          // A pickle can be chosen too, since its refusal says how to convert it.
          accept=".safetensors,.npz,.pt,.pth,.bin,.ckpt"
          onChange={(file) => file && sending.mutate({ file, strict: true })}
        >
          {(props) => (
            <Button {...props} variant="default" leftSection={<IconUpload size={14} />}>
              Upload weights
            </Button>
          )}
        </FileButton>
        <CopyAsCode
          request={{ method: "POST", path: "/checkpoints", files: ["weights.safetensors"], form }}
        />
      </Group>
      {sending.data && <LoadedNames report={sending.data} />}
      {sending.error && (
        <Refused
          error={sending.error}
          onPartial={() => sending.mutate({ ...sending.variables, strict: false })}
        />
      )}
    </>
  );
}
