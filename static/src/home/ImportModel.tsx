import { Button, FileButton, Tooltip } from "@mantine/core";
import { IconFileImport } from "@tabler/icons-react";
import { useMutation } from "@tanstack/react-query";
import { useRef, useState } from "react";
import { notifyFailure } from "../shell/dialogs";
import { importModel, openImported } from "./importing";

export function ImportModel() {
  const forgetFile = useRef<() => void>(null);
  const [sent, setSent] = useState(0);
  const importing = useMutation({
    mutationFn: (files: File[]) => importModel(files, setSent),
    onError: notifyFailure("This file could not be imported"),
    onSettled: () => forgetFile.current?.(),
  });
  const progress = sent < 1 ? `Importing… ${Math.floor(100 * sent)}%` : "Reading…";
  return (
    <FileButton
      resetRef={forgetFile}
      multiple
      // A Keras file can be chosen too, since its refusal says how to convert it.
      accept=".onnx,.data,.onnx_data,.safetensors,.json,.zip,.keras,.h5"
      onChange={(files) => files.length > 0 && importing.mutate(files, { onSuccess: openImported })}
    >
      {(props) => (
        <Tooltip
          multiline
          w={340}
          label="A Hugging Face model’s files (config.json, safetensors and tokenizer.json), loose or zipped; an .onnx file with its .data file if it has one; or a .safetensors or .json file that Layersmith wrote"
        >
          <Button
            {...props}
            variant="default"
            leftSection={<IconFileImport size={14} />}
            disabled={importing.isPending}
          >
            {importing.isPending ? progress : "Import a model"}
          </Button>
        </Tooltip>
      )}
    </FileButton>
  );
}
