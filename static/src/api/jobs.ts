import { api, reply } from "./client";
import type { Job, JobRequest } from "./types";

/** Holds the last submission, until it is known to have made a job. Its answer may have been lost on the way. */
let pending: { text: string; key: string } | undefined;

/** Returns a random key. `crypto.randomUUID` is missing on a page that is served without TLS. */
function newKey(): string {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

/** Submits a job. Sending the same one again after a failure cannot start it twice. */
export async function submitJob(body: JobRequest): Promise<Job> {
  const text = JSON.stringify(body);
  if (pending?.text !== text) pending = { text, key: newKey() };
  const header = { "Idempotency-Key": pending.key };
  const job = await reply(api.POST("/api/jobs", { body, params: { header } }));
  pending = undefined;
  return job;
}
