/** Plays a clip, alone or over its spectrogram. */

import "./sound.css";

import { ActionIcon, Text } from "@mantine/core";
import { IconPlayerPauseFilled, IconPlayerPlayFilled } from "@tabler/icons-react";
import { type ReactNode, useEffect, useRef, useState } from "react";
import { formatSeconds } from "./times";

type Load = () => Promise<Blob>;

/** Only one clip plays at a time. */
let latest: HTMLAudioElement | undefined;

/** Loads the clip when it is first played. Give the component a `key` that changes with the clip. */
function usePlayback(load: Load) {
  const element = useRef<HTMLAudioElement>(null);
  const [isPlaying, setPlaying] = useState(false);
  const [time, setTime] = useState(0);
  const [hasFailed, setFailed] = useState(false);
  useEffect(() => {
    const audio = new Audio();
    element.current = audio;
    const follow = () => {
      setTime(audio.ended ? 0 : audio.currentTime);
      setPlaying(!audio.paused);
      if (!audio.paused) requestAnimationFrame(follow);
    };
    audio.onplay = follow;
    return () => {
      element.current = null;
      audio.pause();
      URL.revokeObjectURL(audio.src);
    };
  }, []);
  async function play(from?: number) {
    const audio = element.current;
    if (!audio) return;
    if (latest !== audio) latest?.pause();
    latest = audio;
    setFailed(false);
    try {
      const file = audio.src ? null : await load();
      if (element.current !== audio || latest !== audio) return;
      if (file && !audio.src) audio.src = URL.createObjectURL(file);
      if (from !== undefined) audio.currentTime = from;
      await audio.play();
    } catch (error) {
      setFailed((error as Error).name !== "AbortError"); // That one is a pause before it began.
    }
  }
  return { isPlaying, time, hasFailed, play, pause: () => element.current?.pause() };
}

function Toggle({ name, playback }: { name: string; playback: ReturnType<typeof usePlayback> }) {
  const { isPlaying, hasFailed, play, pause } = playback;
  const Icon = isPlaying ? IconPlayerPauseFilled : IconPlayerPlayFilled;
  return (
    <ActionIcon
      className="play"
      variant="default"
      radius="xl"
      c={hasFailed ? "var(--mantine-color-error)" : undefined}
      title={hasFailed ? "The browser could not play this clip." : undefined}
      aria-label={`${isPlaying ? "Pause" : "Play"} ${name}`}
      onClick={() => (isPlaying ? pause() : play())}
    >
      <Icon size={12} />
    </ActionIcon>
  );
}

export function PlayButton({ name, load }: { name: string; load: Load }) {
  return <Toggle name={name} playback={usePlayback(load)} />;
}

interface PlayerProps {
  name: string;
  load: Load;
  picture: string;
  seconds: number;
  /** Gives how much of the clip the picture shows, if that is not all. */
  drawnSeconds?: number;
  /** Is shown under the spectrogram, at its width. */
  children?: ReactNode;
}

export function Player({ name, load, picture, seconds, drawnSeconds = seconds, children }: PlayerProps) {
  const playback = usePlayback(load);
  const { time, hasFailed, play } = playback;
  return (
    <div className="sound">
      <Toggle name={name} playback={playback} />
      <button
        type="button"
        className="spectrogram"
        title="Click to play from here"
        onClick={({ currentTarget, nativeEvent, detail }) =>
          play(detail ? (drawnSeconds * nativeEvent.offsetX) / currentTarget.clientWidth : 0)
        }
      >
        <img alt={`Spectrogram of ${name}`} src={picture} />
        {time > 0 && <i style={{ left: `${(100 * time) / drawnSeconds}%` }} />}
      </button>
      {children}
      <Text size="xs" c="dimmed" className="figures">
        {`${formatSeconds(time)} of ${formatSeconds(seconds)}`}
        {drawnSeconds < seconds && ` · The first ${formatSeconds(drawnSeconds)} are drawn.`}
        {hasFailed && " · The browser could not play this clip."}
      </Text>
    </div>
  );
}
