/** Starts, names and deletes an evaluation, wherever that is offered. */

import { IconZoomQuestion } from "@tabler/icons-react";
import { useMutation } from "@tanstack/react-query";
import { api, reply } from "../api/client";
import { datasetQuery, queryClient, refresh, unlabelledQuery } from "../api/queries";
import { type Dataset, isActive, type Job } from "../api/types";
import { navigate } from "../shell/address";
import { DeleteButton } from "../shell/DeleteButton";
import { notifyFailure } from "../shell/dialogs";
import { ActionButton } from "../shell/Form";
import { counted } from "../shell/format";
import { taskView } from "../tasks/registry";
import { sourceOf } from "../training/metrics";
import {
  type Evaluation,
  evaluationQuery,
  evaluationsQuery,
  isUnfinished,
  ofEvaluation,
  startEvaluation,
} from "./queries";

export function describeRows({ rows, split, heads }: Evaluation): string {
  const kind = split === "train" ? "training" : (split ?? "");
  const noun = taskView(heads[0]?.task).continuesText ? "passage" : heads[0]?.horizon ? "window" : "row";
  return counted(rows, `${kind} ${noun}`.trim());
}

/** Returns the split that a dataset brings for scoring, which a run without validation has not trained on. */
export function heldOutSplit({ splits }: Dataset, unlabelled?: { rows: number }) {
  return (["test", "validation"] as const).find(
    (split) => split in splits && !(split === "test" && unlabelled?.rows),
  );
}

export function describeWeights({ checkpoint_id, checkpoint_name, job_id, epoch }: Evaluation): string {
  if (checkpoint_name !== null) return checkpoint_name;
  if (job_id !== null) return `Run ${job_id}, epoch ${epoch}`;
  return checkpoint_id === null ? "A deleted checkpoint" : `Checkpoint ${checkpoint_id}`;
}

/**
 * Returns an evaluation on the rows that the run held out or, with none, on its training rows. An existing
 * one serves again.
 */
async function evaluationOf(job: Job, checkpoint_id: number): Promise<Evaluation> {
  const asked = { checkpoint_id, dataset_id: job.data.dataset_id };
  const split =
    sourceOf(job.baseline?.metrics ?? {}) === "validation"
      ? "validation"
      : (heldOutSplit(
          await queryClient.fetchQuery(datasetQuery(asked.dataset_id)),
          await queryClient.fetchQuery(unlabelledQuery(checkpoint_id)),
        ) ?? "train");
  const { items } = await queryClient.fetchQuery(evaluationsQuery(asked));
  const serves = (each: Evaluation) =>
    each.status !== "failed" && each.threshold === null && each.split === split;
  return items.find(serves) ?? startEvaluation({ ...asked, split });
}

export function SeeErrors({ job, variant }: { job: Job; variant?: string }) {
  const opening = useMutation({
    mutationFn: (checkpoint: number) => evaluationOf(job, checkpoint),
    onSuccess: ({ id }) => navigate(`/evaluations/${id}`),
    onError: notifyFailure(`Could not evaluate run ${job.id}`),
  });
  const checkpoint = job.best_checkpoint_id ?? job.last_checkpoint_id;
  if (checkpoint === null || isActive(job)) return null;
  return (
    <ActionButton
      variant={variant}
      flex="none"
      leftSection={<IconZoomQuestion size={14} />}
      loading={opening.isPending}
      onClick={() => opening.mutate(checkpoint)}
    >
      Error analysis
    </ActionButton>
  );
}

export function DeleteEvaluation({
  evaluation,
  onDeleted,
}: {
  evaluation: Evaluation;
  onDeleted?: () => void;
}) {
  const { id, checkpoint_id } = evaluation;
  async function remove() {
    await reply(api.DELETE("/api/evaluations/{evaluation_id}", ofEvaluation(id)));
    onDeleted?.();
    queryClient.removeQueries(evaluationQuery(id));
    await refresh("evaluations");
  }
  const loss = isUnfinished(evaluation)
    ? "It stops, and what it has found is removed."
    : "Its results are removed.";
  const rest =
    checkpoint_id === null
      ? "Its checkpoint is gone, so it cannot be made again."
      : "The checkpoint and the dataset stay.";
  return (
    <DeleteButton
      what={`evaluation ${id}`}
      consequence={`${loss} ${rest}`}
      path={`/evaluations/${id}`}
      remove={remove}
    />
  );
}
