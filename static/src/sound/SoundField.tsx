/** Takes a sound to try a checkpoint on, from a file or from the microphone. */

import { Button, Group, Stack, Text } from "@mantine/core";
import { IconMicrophone, IconPlayerStopFilled } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { api, reply } from "../api/client";
import { ofCheckpoint } from "../api/queries";
import { imageAddress, isImage, readFile, type Typed } from "../checkpoints/rows";
import { FileDrop } from "../shell/FileDrop";
import { Player } from "./Player";
import { useRecorder } from "./recorder";
import { formatSeconds } from "./times";

interface HeardProps {
  checkpointId: number;
  column: string;
  /** Is shown along the spectrogram. */
  children: ReactNode;
}

interface SoundFieldProps extends HeardProps {
  value: Typed | undefined;
  onChange: (value: Typed) => void;
}

export function SoundField({ value, onChange, ...heard }: SoundFieldProps) {
  const take = (file: Blob) => readFile(file).then(onChange);
  const { seconds, failure, start, stop } = useRecorder(take);
  return (
    <Stack gap="xs">
      <FileDrop
        title="Drop a sound, or browse"
        hint={`For ${heard.column}. WAV, FLAC, OGG or MP3, short or long.`}
        multiple={false}
        onDrop={([file]) => file && take(file)}
      />
      <Group gap="xs">
        <Button
          variant={seconds === undefined ? "default" : "filled"}
          leftSection={
            seconds === undefined ? <IconMicrophone size={14} /> : <IconPlayerStopFilled size={14} />
          }
          onClick={seconds === undefined ? start : stop}
        >
          {seconds === undefined ? "Record" : "Stop"}
        </Button>
        <Text
          size="xs"
          role={failure ? "alert" : "timer"}
          className="figures"
          c={failure ? "var(--mantine-color-error)" : "dimmed"}
        >
          {failure ?? (seconds !== undefined && `Recording: ${formatSeconds(Math.floor(seconds))}`)}
        </Text>
      </Group>
      {isImage(value) && <Heard {...heard} base64={value.base64} />}
    </Stack>
  );
}

/** Shows a sound as the model hears it. Why one cannot be read is for the prediction to say. */
function Heard({ checkpointId, column, base64, children }: HeardProps & { base64: string }) {
  const { data, dataUpdatedAt } = useQuery({
    queryKey: ["spectrogram", checkpointId, column, base64],
    queryFn: () =>
      reply(
        api.POST("/api/checkpoints/{ref}/spectrogram", {
          ...ofCheckpoint(checkpointId),
          body: { column, base64 },
        }),
      ),
    staleTime: Number.POSITIVE_INFINITY,
    gcTime: 0,
  });
  const load = async () => new Blob([Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0))]);
  return (
    data && (
      <Player
        key={dataUpdatedAt}
        name={column}
        load={load}
        picture={imageAddress({ base64: data.picture })}
        seconds={data.seconds}
      >
        {children}
      </Player>
    )
  );
}
