/** Follows a job over server-sent events while it is queued or running. */

import { useEffect, useState } from "react";
import { jobQuery, queryClient, refresh } from "../api/queries";
import { isActive, type Job, type Metrics } from "../api/types";

export interface Progress {
  step: number;
  loss: number | null;
  samples_per_second: number;
}

export interface Live {
  /** The latest progress events, oldest first. */
  trail: Progress[];
  epochs: Metrics[];
  isLost: boolean;
}

type Update = (change: (live: Live) => Partial<Live>) => void;

const TRAIL_LENGTH = 2000;
const REOPEN_MS = 2000;

function listen(id: number, update: Update): EventSource {
  const source = new EventSource(`api/jobs/${id}/events`);
  function on<T>(name: string, handle: (data: T) => void): void {
    source.addEventListener(name, (event) => handle(JSON.parse(event.data)));
  }
  on<Progress>("progress", (progress) =>
    // After a restart of the server, a job goes back to its last checkpoint.
    update(({ trail }) => ({
      trail: [...trail.filter(({ step }) => step < progress.step), progress].slice(-TRAIL_LENGTH),
    })),
  );
  on<Metrics>("epoch", (row) => update(({ epochs }) => ({ epochs: [...epochs, row] })));
  on<Job>("status", (job) => {
    update(() => ({ isLost: false }));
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
    source = listen(id, update);
    source.onerror = () => {
      source.close();
      update(() => ({ isLost: true }));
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

export function useLive(job: Job): Live {
  const [live, setLive] = useState<Live>({ trail: [], epochs: [], isLost: false });
  const active = isActive(job);
  useEffect(() => {
    if (active) return follow(job.id, (change) => setLive((before) => ({ ...before, ...change(before) })));
  }, [job.id, active]);
  return active ? live : { ...live, isLost: false };
}

/** Stored and streamed epochs overlap, and either may be ahead. */
export function mergeEpochs(stored: Metrics[], streamed: Metrics[]): Metrics[] {
  const byEpoch = new Map([...stored, ...streamed].map((row) => [row.epoch ?? 0, row]));
  return [...byEpoch].sort(([a], [b]) => a - b).map(([, row]) => row);
}
