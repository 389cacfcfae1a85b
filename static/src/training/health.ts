/** What a job has measured in each layer, and what it makes of that. */

import { useQuery } from "@tanstack/react-query";
import { jobQuery } from "../api/queries";
import { isActive } from "../api/types";

export interface LayerHealth {
  path: string;
  mean: number | null;
  spread: number | null;
  dead_share: number | null;
  gradient_norm: number | null;
  update_ratio: number | null;
}

export interface Health {
  step: number | null;
  layers: LayerHealth[];
  findings: { code: string; layer: string | null; message: string }[];
}

const POLL_MS = 2000;

/** The latest sample, followed while the job runs. Undefined with no job, and until the first reply. */
export function useHealth(jobId: number | undefined): Health | undefined {
  const enabled = jobId !== undefined;
  const job = useQuery({ ...jobQuery(jobId ?? 0), enabled }).data;
  return useQuery({
    queryKey: ["jobs", jobId, "health"],
    queryFn: async (): Promise<Health> => {
      const response = await fetch(`api/jobs/${jobId}/health`);
      if (!response.ok) throw new Error(response.statusText);
      return response.json();
    },
    enabled,
    refetchInterval: job !== undefined && isActive(job) && POLL_MS,
  }).data;
}
