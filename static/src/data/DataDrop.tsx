import { Progress, Stack, Text } from "@mantine/core";
import { Dropzone } from "@mantine/dropzone";
import { IconUpload } from "@tabler/icons-react";
import { useMutation } from "@tanstack/react-query";
import { useState } from "react";
import { refresh } from "../api/queries";
import type { Dataset } from "../api/types";
import { upload } from "../api/upload";
import { Failure } from "../shell/states";

/** Makes one dataset of the files that are dropped or chosen together. */
export function DataDrop({ onUploaded }: { onUploaded: (dataset: Dataset) => void }) {
  const [sent, setSent] = useState(0);
  const sending = useMutation({
    mutationFn: (files: File[]) => upload("/api/datasets", files, setSent),
    onMutate: () => setSent(0),
    onSuccess: () => refresh("datasets"),
  });
  return (
    <Stack gap="xs">
      <Dropzone
        p="sm"
        enablePointerEvents
        disabled={sending.isPending}
        inputProps={{ "aria-label": "Data files" }}
        onDrop={(files) => sending.mutate(files, { onSuccess: onUploaded })}
      >
        <Stack align="center" justify="center" gap={2} ta="center" mih={64}>
          {sending.isPending ? (
            <>
              <Text size="sm">{sent < 1 ? "Uploading…" : "Reading the files…"}</Text>
              <Progress
                aria-label="Upload progress"
                w="80%"
                maw={240}
                size="sm"
                value={100 * sent}
                animated={sent === 1}
              />
            </>
          ) : (
            <>
              <IconUpload size={18} color="var(--mantine-color-dimmed)" />
              <Text size="sm" fw={500}>
                Drop your data, or browse
              </Text>
              <Text size="xs" c="dimmed">
                CSV, NPZ, or a set of IDX files together
              </Text>
            </>
          )}
        </Stack>
      </Dropzone>
      {sending.error && <Failure title="These files could not be read" error={sending.error} />}
    </Stack>
  );
}
