/** Follows a job over server-sent events while it is queued or running. */

import { useQuery } from "@tanstack/react-query";
import { useEffect, useMemo, useState } from "react";
import { useConnection } from "../api/client";
import { followedJobQuery, jobQuery, metricsQuery, queryClient, refresh } from "../api/queries";
import { isActive, type Job, type Metrics } from "../api/types";

export interface Progress {
  step: number;
  samples_per_second: number;
}

interface Live {
  /** Holds the latest progress, from the job's present worker. */
  progress: Progress | null;
  epochs: Metrics[];
}

type Update = (change: (live: Live) => Partial<Live>) => void;

const REOPEN_MS = 2000;
const GATHER_MS = 400;

/**
 * Listens to a job's events and batches them. A quick job sends dozens a second, and drawing each would take
 * a core from it.
 */
function listen(id: number, update: Update, onError: () => void): () => void {
  const source = new EventSource(`api/jobs/${id}/events`);
  let news: { epochs: Metrics[]; progress?: Progress; job?: Job } = { epochs: [] };
  let timer: number | undefined;
  function deliver(): void {
    const { epochs, progress, job } = news;
    news = { epochs: [] };
    timer = undefined;
    update((live) => ({ epochs: mergeEpochs(live.epochs, epochs), progress: progress ?? live.progress }));
    if (job) queryClient.setQueryData(jobQuery(id).queryKey, job);
  }
  function close(): void {
    clearTimeout(timer);
    source.close();
  }
  function on<T>(name: string, handle: (data: T) => void): void {
    source.addEventListener(name, (event) => {
      timer ??= setTimeout(deliver, GATHER_MS);
      handle(JSON.parse(event.data));
    });
  }
  on<Metrics>("epoch", (row) => news.epochs.push(row));
  on<Progress>("progress", (progress) => {
    news.progress = progress;
  });
  on<Job>("status", (job) => {
    news.job = job;
    if (isActive(job)) return;
    close();
    deliver();
  });
  source.onerror = () => {
    close();
    onError();
  };
  return close;
}

/** Reopens the stream itself, since a browser gives up for good on an error status such as a proxy's 502. */
function follow(id: number, update: Update): () => void {
  let close: () => void;
  let timer: number | undefined;
  function open(): void {
    // After a restart or a resume, a job goes back to its last checkpoint.
    update(() => ({ progress: null }));
    close = listen(id, update, () => {
      useConnection.setState({ isLost: true });
      timer = setTimeout(open, REOPEN_MS);
    });
  }
  open();
  return () => {
    clearTimeout(timer);
    close();
    void refresh("jobs");
  };
}

/** Merges the stored and the streamed epochs, which overlap, and of which either may be ahead. */
function mergeEpochs(stored: Metrics[], streamed: Metrics[]): Metrics[] {
  const byEpoch = new Map([...stored, ...streamed].map((row) => [row.epoch ?? 0, row]));
  return [...byEpoch].sort(([a], [b]) => a - b).map(([, row]) => row);
}

/** Returns a job's epochs so far, and where it is within the next. */
export function useLive(job: Job) {
  const [live, setLive] = useState<Live>({ progress: null, epochs: [] });
  const active = isActive(job);
  const stored = useQuery(metricsQuery(job.id));
  // The stream sends the job once an epoch, which is too seldom for the time left.
  useQuery(followedJobQuery(job.id));
  useEffect(() => {
    if (active) return follow(job.id, (change) => setLive((before) => ({ ...before, ...change(before) })));
  }, [job.id, active]);
  const rows = useMemo(() => mergeEpochs(stored.data ?? [], live.epochs), [stored.data, live.epochs]);
  return { stored, rows, progress: active ? live.progress : null };
}
