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
  /** The latest, from the job's present worker. */
  progress: Progress | null;
  epochs: Metrics[];
}

type Update = (change: (live: Live) => Partial<Live>) => void;

const REOPEN_MS = 2000;
const GATHER_MS = 150;

function listen(id: number, update: Update): EventSource {
  const source = new EventSource(`api/jobs/${id}/events`);
  function on<T>(name: string, handle: (data: T) => void): void {
    source.addEventListener(name, (event) => handle(JSON.parse(event.data)));
  }
  on<Progress>("progress", (progress) => update(() => ({ progress })));
  // A stream begins with all the epochs so far, which may be thousands: they are drawn once.
  const gathered: Metrics[] = [];
  function deliver(): void {
    const rows = gathered.splice(0);
    update(({ epochs }) => ({ epochs: mergeEpochs(epochs, rows) }));
  }
  on<Metrics>("epoch", (row) => gathered.push(row) === 1 && setTimeout(deliver, GATHER_MS));
  on<Job>("status", (job) => {
    queryClient.setQueryData(jobQuery(id).queryKey, job);
    if (!isActive(job)) source.close();
  });
  return source;
}

/** Reopens the stream itself, since a browser gives up for good on an error status such as a proxy's 502. */
function follow(id: number, update: Update): () => void {
  let source: EventSource;
  let timer: number | undefined;
  function open(): void {
    // After a restart or a resume, a job goes back to its last checkpoint.
    update(() => ({ progress: null }));
    source = listen(id, update);
    source.onerror = () => {
      source.close();
      useConnection.setState({ isLost: true });
      timer = setTimeout(open, REOPEN_MS);
    };
  }
  open();
  return () => {
    clearTimeout(timer);
    source.close();
    void refresh("jobs");
  };
}

/** Stored and streamed epochs overlap, and either may be ahead. */
function mergeEpochs(stored: Metrics[], streamed: Metrics[]): Metrics[] {
  const byEpoch = new Map([...stored, ...streamed].map((row) => [row.epoch ?? 0, row]));
  return [...byEpoch].sort(([a], [b]) => a - b).map(([, row]) => row);
}

/** A job's epochs so far, and where it is within the next. */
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
