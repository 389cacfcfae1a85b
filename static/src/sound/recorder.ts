/** Records from the microphone. Browsers record WebM or MP4, which the server does not read, so this gives WAV. */

import { useEffect, useRef, useState } from "react";
import { wavOf } from "./wav";

const MAX_SECONDS = 300;
const RATE = 48_000;
const UNCOMPRESSED = "audio/webm;codecs=pcm";
/** These are tuned for calls, and would take away sounds that are not speech. */
const UNFILTERED = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
const CAUSES: Record<string, string> = {
  NotAllowedError: "The browser did not allow the microphone. Allow it for this page, and try again.",
  NotFoundError: "No microphone was found.",
  EncodingError: "Nothing was recorded. Record for a little longer.",
};

async function asWav(parts: Blob[]): Promise<Blob> {
  const context = new OfflineAudioContext(1, 1, RATE);
  const sound = await context.decodeAudioData(await new Blob(parts).arrayBuffer());
  const mean = new Float32Array(sound.length);
  for (let channel = 0; channel < sound.numberOfChannels; channel++) {
    sound.getChannelData(channel).forEach((sample, index) => {
      mean[index] = (mean[index] ?? 0) + sample / sound.numberOfChannels;
    });
  }
  return wavOf(mean, RATE);
}

/** Records until the signal is aborted or the time is up, and reports the seconds so far. */
async function record(stop: AbortSignal, onProgress: (seconds: number) => void): Promise<Blob> {
  if (!navigator.mediaDevices) throw new Error("A browser records only on localhost or over HTTPS.");
  const stream = await navigator.mediaDevices.getUserMedia({ audio: UNFILTERED });
  try {
    const mimeType = MediaRecorder.isTypeSupported(UNCOMPRESSED) ? UNCOMPRESSED : undefined;
    const [recorder, parts, began] = [
      new MediaRecorder(stream, { mimeType }),
      [] as Blob[],
      performance.now(),
    ];
    recorder.ondataavailable = ({ data }) => {
      parts.push(data);
      const seconds = (performance.now() - began) / 1000;
      if (data.size > 0) onProgress(seconds);
      if (seconds >= MAX_SECONDS) recorder.stop();
    };
    await new Promise((resolve) => {
      recorder.onstop = resolve;
      recorder.start(200);
      stop.onabort = () => recorder.stop();
      if (stop.aborted) recorder.stop();
    });
    return await asWav(parts);
  } finally {
    for (const track of stream.getTracks()) track.stop();
  }
}

/** `seconds` is undefined unless it is recording. Leaving the page turns the microphone off. */
export function useRecorder(onRecorded: (file: Blob) => void) {
  const [seconds, setSeconds] = useState<number>();
  const [failure, setFailure] = useState<string>();
  const stopper = useRef<AbortController>(null);
  // The row's other fields may be edited during a recording.
  const deliver = useRef(onRecorded);
  deliver.current = onRecorded;
  useEffect(() => () => stopper.current?.abort(), []);
  function start() {
    stopper.current = new AbortController();
    setFailure(undefined);
    setSeconds(0);
    record(stopper.current.signal, setSeconds)
      .then((file) => deliver.current(file))
      .catch(({ name, message }: Error) => setFailure(CAUSES[name] ?? message))
      .finally(() => setSeconds(undefined));
  }
  return { seconds, failure, start, stop: () => stopper.current?.abort() };
}
