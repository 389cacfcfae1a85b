/** Reads what a job has measured in each layer, and what it makes of that. */

import { useQuery } from "@tanstack/react-query";
import { healthQuery, jobQuery } from "../api/queries";
import { isActive, type Reply } from "../api/types";

export type Health = Reply<"/api/jobs/{job_id}/health">;
export type LayerHealth = Health["layers"][number];

/** Returns the latest sample, followed while the job runs. It is undefined with no job, and until the first reply. */
export function useHealth(jobId: number | undefined): Health | undefined {
  const job = useQuery({ ...jobQuery(jobId ?? 0), enabled: jobId !== undefined }).data;
  return useQuery({ ...healthQuery(jobId ?? 0, !!job && isActive(job)), enabled: !!job }).data;
}
