import { Anchor, Button, FileButton, Group, Stack } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import { useRef, useState } from "react";
import { ApiError } from "../api/client";
import type { Dataset, TableOptions } from "../api/types";
import { holdModel, importDropped } from "../home/importing";
import { CopyAsCode } from "../shell/CopyAsCode";
import { FileDrop } from "../shell/FileDrop";
import { Failure, Waiting } from "../shell/states";
import { ImportDialog } from "./ImportDialog";
import { importFiles } from "./importing";
import { RemediesFor } from "./Remedies";

interface Import {
  files: File[];
  options?: TableOptions;
  stopper: AbortController;
}

const NO_TABLE = /\.(npz|npy|png|jpe?g|webp|gif|bmp|tiff?)$|ubyte/i;

/** Makes one dataset of the files that are dropped or chosen together. A model's file is imported as one. */
export function DataDrop({ onUploaded }: { onUploaded: (dataset: Dataset) => void }) {
  const [stage, setStage] = useState({ label: "Uploading", done: 0 });
  const [previewed, setPreviewed] = useState<Omit<Import, "stopper">>();
  const forgetFiles = useRef<() => void>(null);
  const sending = useMutation({
    mutationFn: ({ files, options, stopper }: Import) =>
      importFiles("/datasets", files, options, setStage, stopper.signal),
  });
  function send(files: File[], options?: TableOptions) {
    setPreviewed(undefined);
    sending.mutate({ files, options, stopper: new AbortController() }, { onSuccess: onUploaded });
  }
  async function receive(files: File[]) {
    if (await holdModel(files)) void importDropped(files);
    else send(files);
  }
  function preview(files: File[]) {
    if (files.length > 0) setPreviewed({ files });
    forgetFiles.current?.();
  }
  // A preview would send the same files, and be refused in the same way.
  const isTooLarge = sending.error instanceof ApiError && sending.error.status === 413;
  const files = sending.variables?.files ?? [];
  const mayBeTable = !isTooLarge && !files.every(({ name }) => NO_TABLE.test(name));
  if (sending.isPending) {
    return (
      <Stack className="card" h={124} p="sm" gap="xs" align="center" justify="center">
        <Waiting {...stage} />
        <Button variant="default" size="compact-xs" onClick={() => sending.variables.stopper.abort()}>
          Cancel
        </Button>
      </Stack>
    );
  }
  return (
    <Stack gap={4}>
      <FileDrop
        title="Drop your data, or browse"
        hint="CSV, Excel, Parquet, text, a zip of images or sounds, or arrays"
        onDrop={receive}
      />
      <Group gap={4} justify="flex-end" mb={-6}>
        <FileButton multiple resetRef={forgetFiles} onChange={preview}>
          {(props) => (
            <Anchor {...props} component="button" type="button" size="xs">
              Preview a table first
            </Anchor>
          )}
        </FileButton>
        <CopyAsCode
          request={{
            method: "POST",
            path: "/datasets",
            files: sending.variables?.files.map(({ name }) => name) ?? ["data.csv"],
          }}
        />
      </Group>
      {sending.error && !sending.variables.stopper.signal.aborted && (
        <Failure
          title={isTooLarge ? "These files are too large" : "These files could not be read"}
          error={sending.error}
        >
          {sending.error.message.includes("`skip_broken`") && (
            <Button
              variant="default"
              onClick={() =>
                send(sending.variables.files, { ...sending.variables.options, skip_broken: true })
              }
            >
              Import it without those rows
            </Button>
          )}
          {mayBeTable && (
            <RemediesFor
              files={files}
              refusal={sending.error.message}
              options={sending.variables.options}
              onChoose={(options) => send(files, options)}
            />
          )}
          {mayBeTable && (
            <Button variant="default" onClick={() => setPreviewed(sending.variables)}>
              Preview, and set options
            </Button>
          )}
        </Failure>
      )}
      {previewed && (
        <ImportDialog
          {...previewed}
          onImport={(options) => send(previewed.files, options)}
          onClose={() => setPreviewed(undefined)}
        />
      )}
    </Stack>
  );
}
