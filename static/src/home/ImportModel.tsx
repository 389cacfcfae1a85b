import { Button, FileButton, Tooltip } from "@mantine/core";
import { IconFileImport } from "@tabler/icons-react";
import { useMutation } from "@tanstack/react-query";
import { useRef, useState } from "react";
import { refresh } from "../api/queries";
import type { Checkpoint, Model } from "../api/types";
import { upload } from "../api/upload";
import { navigate } from "../shell/address";
import { notifyFailure } from "../shell/dialogs";

interface Imported {
  model: Model;
  checkpoint: Checkpoint | null;
}

function open({ model, checkpoint }: Imported): void {
  navigate(`/models/${model.id}${checkpoint ? "/checkpoints" : ""}`);
}

export function ImportModel() {
  const forgetFile = useRef<() => void>(null);
  const [sent, setSent] = useState(0);
  const importing = useMutation({
    mutationFn: (file: File) =>
      upload<Imported>("/models/import", [file], {
        onProgress: setSent,
      }),
    onSuccess: () => void refresh("models", "checkpoints"),
    onError: notifyFailure("This file could not be imported"),
    onSettled: () => forgetFile.current?.(),
  });
  return (
    <FileButton
      resetRef={forgetFile}
      accept=".safetensors,.json"
      onChange={(file) => file && importing.mutate(file, { onSuccess: open })}
    >
      {(props) => (
        <Tooltip label="A .safetensors file or a .json document that Layersmith wrote">
          <Button
            {...props}
            variant="default"
            leftSection={<IconFileImport size={14} />}
            disabled={importing.isPending}
          >
            {importing.isPending ? `Importing… ${Math.floor(100 * sent)}%` : "Import a model"}
          </Button>
        </Tooltip>
      )}
    </FileButton>
  );
}
