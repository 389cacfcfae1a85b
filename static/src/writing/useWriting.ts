/** Asks a checkpoint to continue a prompt, and follows the text as it comes. */

import { useEffect, useRef, useState } from "react";
import { ApiError, api, refusal, unreachable } from "../api/client";
import { ofCheckpoint } from "../api/queries";
import type { components } from "../api/schema";
import { eventsOf } from "./events";

export type WritingRequest = components["schemas"]["GenerateRequest"];
type Generated = components["schemas"]["Generated"];

export interface Writing {
  asked: WritingRequest;
  text: string;
  isBusy: boolean;
  reply?: Generated;
  error?: Error;
}

async function follow(id: number, asked: WritingRequest, signal: AbortSignal, add: (text: string) => void) {
  const { data, error, response } = await api.POST("/api/checkpoints/{ref}/generate", {
    ...ofCheckpoint(id),
    body: { ...asked, stream: true },
    parseAs: "stream",
    signal,
  });
  if (!response.ok || !data) throw refusal(response.status, error);
  for await (const { name, data: event } of eventsOf(data)) {
    if (name === "done") return event as Generated;
    if (name === "error") throw new ApiError((event as { detail: string }).detail);
    if (name === "text") add((event as { text: string }).text);
  }
  throw unreachable();
}

export function useWriting(checkpointId: number) {
  const [writing, setWriting] = useState<Writing>();
  const running = useRef<AbortController>(null);
  useEffect(() => () => running.current?.abort(), []);

  async function start(asked: WritingRequest) {
    running.current?.abort();
    running.current = new AbortController();
    const { signal } = running.current;
    const change = (changed: (now: Writing) => Partial<Writing>) =>
      signal.aborted || setWriting((now) => now && { ...now, ...changed(now) });
    setWriting({ asked, text: "", isBusy: true });
    try {
      const reply = await follow(checkpointId, asked, signal, (more) =>
        change(({ text }) => ({ text: text + more })),
      );
      change(() => ({ reply, isBusy: false }));
    } catch (cause) {
      if (signal.aborted) return;
      const error = cause instanceof ApiError ? cause : unreachable();
      change(() => ({ error, isBusy: false }));
    }
  }
  function stop() {
    running.current?.abort();
    setWriting((now) => now && { ...now, isBusy: false });
  }
  return { writing, start, stop };
}
