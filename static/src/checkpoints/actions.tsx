/** Offers what can be done to a checkpoint, wherever it is listed. */

import { ActionIcon, Anchor, Tooltip } from "@mantine/core";
import { modals } from "@mantine/modals";
import { IconTag } from "@tabler/icons-react";
import { ApiError, api, reply } from "../api/client";
import { checkpointQuery, fetchModel, jobQuery, ofCheckpoint, queryClient, refresh } from "../api/queries";
import { type Checkpoint, isActive } from "../api/types";
import { DeleteButton } from "../shell/DeleteButton";
import { formatList } from "../shell/format";
import { askForName } from "../shell/NameDialog";

export function checkpointTitle({ id, name, job_id, epoch, step, metrics }: Checkpoint): string {
  const moment = "loss" in metrics ? `epoch ${epoch}` : `step ${step}`;
  return name ?? (job_id === null ? `Checkpoint ${id}` : `Run ${job_id}, ${moment}`);
}

/** Returns whether the weights are a trial's, which bring scores. Those from a file have none, and no epoch. */
export function isFromSearch({ epoch, metrics }: Checkpoint): boolean {
  return epoch === null && "loss" in metrics;
}

/** Returns the checkpoint's path for a script, by its name if it has one, as that can move to better weights. */
export function scriptPath({ id, name }: Checkpoint): string {
  return `/checkpoints/${encodeURIComponent(name ?? id)}`;
}

function explain({ status, message }: ApiError): string {
  if (status === 404) return "The run has since replaced this checkpoint. Pause the run, then name one.";
  return message;
}

/** Turns a refusal of a taken name into one that says which checkpoint would lose it. */
async function refuseTaken(error: ApiError, name: string | null): Promise<never> {
  if (error.status !== 409 || name === null) throw error;
  const holder = await queryClient.fetchQuery(checkpointQuery(name));
  const model = await fetchModel(holder.model_id);
  throw new ApiError(
    `Another checkpoint has this name: ${checkpointTitle({ ...holder, name: null })} of “${model.name}”. If you move the name here, that one loses it, and stays in the name’s history.`,
    error.status,
  );
}

export function NameButton({ checkpoint: { id, name } }: { checkpoint: Checkpoint }) {
  const label = name === null ? "Name" : "Rename";
  const ask = () =>
    askForName("Name this checkpoint", {
      label: "Checkpoint name",
      description: "A named checkpoint is never pruned, and its download carries the name.",
      name: name ?? "",
      path: `/checkpoints/${id}`,
      canClear: name !== null,
      explain,
      async rename(name, move) {
        await reply(api.PATCH("/api/checkpoints/{ref}", { ...ofCheckpoint(id), body: { name, move } })).catch(
          (error) => refuseTaken(error, name),
        );
        await refresh("checkpoints");
      },
    });
  return (
    <Tooltip label={name === null ? "Name it, to keep it for good" : label}>
      <ActionIcon aria-label={label} onClick={ask}>
        <IconTag size={15} />
      </ActionIcon>
    </Tooltip>
  );
}

/** Returns the unfinished run that holds a checkpoint. Such a run keeps only its last, its best and the named. */
async function findUnfinishedRun({ id, names, job_id }: Checkpoint) {
  if (job_id === null) return null;
  const job = await queryClient.fetchQuery(jobQuery(job_id));
  const isKeptByRun = names.length === 0 || id === job.last_checkpoint_id || id === job.best_checkpoint_id;
  if (!isKeptByRun || !(isActive(job) || job.status === "paused")) return null;
  return (
    <>
      <Anchor inherit underline="always" href={`#/runs/${job_id}`} onClick={() => modals.closeAll()}>
        Run {job_id}
      </Anchor>{" "}
      is {job.status}, and needs its last and its best weights. Let it finish, or cancel it.
    </>
  );
}

export function DeleteCheckpoint({
  checkpoint,
  onDeleted,
}: {
  checkpoint: Checkpoint;
  onDeleted?: () => void;
}) {
  async function remove() {
    await reply(api.DELETE("/api/checkpoints/{ref}", ofCheckpoint(checkpoint.id)));
    onDeleted?.();
    queryClient.removeQueries({ queryKey: ["checkpoints", String(checkpoint.id)] });
    await refresh("checkpoints", "jobs");
  }
  const run =
    checkpoint.job_id === null ? "" : ` If they are its last, run ${checkpoint.job_id} cannot go on.`;
  const names = checkpoint.names.map((name) => `“${name}”`);
  const history = names.length > 0 ? ` ${formatList(names)} can then never move back to them.` : "";
  const inUse = checkpoint.name === null ? "" : ` Predictions by “${checkpoint.name}” will fail.`;
  return (
    <DeleteButton
      what={`“${checkpointTitle(checkpoint)}”`}
      consequence={`These weights cannot be brought back, unless you have downloaded them.${inUse}${history}${run}`}
      findObstacle={() => findUnfinishedRun(checkpoint)}
      path={`/checkpoints/${checkpoint.id}`}
      remove={remove}
    />
  );
}
