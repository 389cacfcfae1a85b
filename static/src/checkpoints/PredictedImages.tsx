import { Stack, Text } from "@mantine/core";
import { useEffect, useMemo, useState } from "react";
import type { Predictions, Signature } from "../api/types";
import { DataImage } from "../data/DataImage";
import { counted } from "../shell/format";
import { Warnings } from "../shell/Message";
import { PlayButton } from "../sound/Player";
import { Windows } from "../sound/Windows";
import { taskView } from "../tasks/registry";
import { Answer } from "./Answer";
import { filesNamed } from "./pairing";

interface PredictedImagesProps {
  sent: File[];
  result: Predictions;
  signature: Signature;
}

/** Shows each prediction under the image or sound that it is for. */
export function PredictedImages({ sent, result, signature }: PredictedImagesProps) {
  const files = useMemo(() => filesNamed(result.files ?? [], sent), [result, sent]);
  const predictions = result.predictions ?? [];
  return (
    <>
      <Warnings texts={result.warnings} />
      <section
        className="tiles"
        aria-label={counted(predictions.length, "prediction")}
        style={{ "--tile": "190px" }}
      >
        {[...predictions.entries()].map(([index, prediction]) => {
          const file = files[index];
          const name = file?.name ?? result.files?.[index];
          return (
            <Stack key={index} component="article" aria-label={name} className="card" gap={6} p="xs">
              <Predicted file={file} name={name} prediction={prediction} signature={signature} />
            </Stack>
          );
        })}
      </section>
    </>
  );
}

interface PredictedProps {
  file: File | undefined;
  name: string | undefined;
  prediction: object;
  signature: Signature;
}

function Predicted({ file, name, prediction, signature }: PredictedProps) {
  const isSound = file?.type.startsWith("audio/");
  const address = useAddress(isSound ? undefined : file);
  const isDrawn = signature.targets.some(({ task }) => taskView(task).drawsOnImage);
  return (
    <>
      {file && isSound && <PlayButton name={file.name} load={async () => file} />}
      {address && !isDrawn && <DataImage className="specimen" alt="" src={address} />}
      <Text size="xs" c="dimmed" truncate>
        {name}
      </Text>
      <Answer prediction={prediction} signature={signature} image={address} isBrief />
      <Windows prediction={prediction} signature={signature} isBrief />
    </>
  );
}

function useAddress(file: File | undefined): string | undefined {
  const [address, setAddress] = useState<string>();
  useEffect(() => {
    if (!file) return;
    const made = URL.createObjectURL(file);
    setAddress(made);
    return () => URL.revokeObjectURL(made);
  }, [file]);
  return file && address;
}
