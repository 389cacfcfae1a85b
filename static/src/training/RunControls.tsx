/** Offers what can be done to a run. */

import { Button, Group, Popover } from "@mantine/core";
import {
  IconPlayerPause,
  IconPlayerPlay,
  IconPlayerStop,
  IconPlayerTrackNext,
  IconRepeat,
} from "@tabler/icons-react";
import { type UseMutationResult, useMutation, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { api, reply } from "../api/client";
import type { Call } from "../api/curl";
import { devicesQuery, fetchModel, jobQuery, queryClient, refresh } from "../api/queries";
import { isActive, type Job, type Model } from "../api/types";
import { navigate } from "../shell/address";
import { CopyAsCode } from "../shell/CopyAsCode";
import { DeleteButton } from "../shell/DeleteButton";
import { confirm, notifyFailure } from "../shell/dialogs";
import { Form, Submit } from "../shell/Form";
import { SettingField } from "../shell/SettingField";
import { DeviceFields, type Placement } from "./DeviceFields";
import { describeLonger, longerEpochs } from "./longer";
import { replaceSetup, requestOf, setupOf } from "./setup";

export type Action = "pause" | "resume" | "cancel";

export const SMALL = { variant: "default", size: "compact-sm", fz: "xs" };

function useControl({ id }: Job) {
  return useMutation({
    mutationFn: ({ action, ...body }: { action: Action; epochs?: number } & Placement) => {
      const params = { path: { job_id: id } };
      return action === "resume"
        ? reply(api.POST("/api/jobs/{job_id}/resume", { params, body }))
        : reply(api.POST(`/api/jobs/{job_id}/${action}`, { params }));
    },
    onSuccess(changed) {
      queryClient.setQueryData(jobQuery(id).queryKey, changed);
      // A poll can see “paused” before the worker has saved, and this reply comes after.
      void refresh("jobs", "checkpoints");
    },
    onError: (error, { action }) => notifyFailure(`Could not ${action} run ${id}`)(error),
  });
}

export function actionsOf(job: Pick<Job, "status">): Action[] {
  if (isActive(job)) return ["pause", "cancel"];
  if (job.status === "paused") return ["resume", "cancel"];
  return job.status === "succeeded" ? [] : ["resume"];
}

export const BUTTONS = {
  pause: { children: "Pause", leftSection: <IconPlayerPause size={14} /> },
  resume: { children: "Resume", leftSection: <IconPlayerPlay size={14} /> },
  extend: { children: "Train longer", leftSection: <IconPlayerTrackNext size={14} /> },
  cancel: { children: "Cancel", leftSection: <IconPlayerStop size={14} /> },
};

function canTrainLonger({ status }: Job): boolean {
  return status === "succeeded";
}

function useCanMove(): boolean {
  return (useQuery(devicesQuery).data?.length ?? 0) > 1;
}

export function RunControls({ job }: { job: Job }) {
  const control = useControl(job);
  const canMove = useCanMove();
  function act(action: Action) {
    if (action !== "cancel") return control.mutate({ action });
    confirm({
      title: `Cancel run ${job.id}?`,
      consequence: "Training stops. The curves and checkpoints so far are kept.",
      verb: "Cancel the run",
      act: () => control.mutate({ action }),
    });
  }
  if (canTrainLonger(job)) return <ResumeButton job={job} />;
  return actionsOf(job).map((action) =>
    action === "resume" && canMove ? (
      <ResumeButton key={action} job={job} />
    ) : (
      <Button
        key={action}
        {...SMALL}
        {...BUTTONS[action]}
        disabled={control.isPending}
        onClick={() => act(action)}
      />
    ),
  );
}

/** Resumes a run that needs an answer first: how many more epochs, or on which device. */
function ResumeButton({ job }: { job: Job }) {
  const control = useControl(job);
  const [epochs, setEpochs] = useState<number>();
  const total = epochs ?? longerEpochs(job);
  const [placement, setPlacement] = useState({ device: job.device, precision: job.precision } as Placement);
  const canMove = useCanMove();
  const isDone = job.status === "succeeded";
  const body = { epochs: isDone ? total : undefined, ...(canMove && placement) };
  return (
    <Popover width={300} position="bottom-end" shadow="md" trapFocus returnFocus>
      <Popover.Target>
        <Button {...SMALL} {...BUTTONS[isDone ? "extend" : "resume"]} />
      </Popover.Target>
      <Popover.Dropdown className="nokey" p="sm">
        <Form action={(until) => control.mutate({ action: "resume", ...body }, until)}>
          {isDone && (
            <SettingField<number>
              label="Epochs in all"
              schema={{
                type: "integer",
                minimum: Math.max(job.epoch + 1, job.epochs),
                description: describeLonger(job, total),
              }}
              required
              selectsOnFocus
              value={total}
              onChange={setEpochs}
            />
          )}
          {canMove && <DeviceFields placement={placement} onChange={setPlacement} />}
          <Group justify="flex-end">
            <Submit loading={control.isPending}>Go on</Submit>
          </Group>
        </Form>
      </Popover.Dropdown>
    </Popover>
  );
}

export function editedSince(model: Model, version: number): string[] {
  const note = `The model has been saved since. To train it as it was, set \`Model version\` to ${version}, under \`More\`.`;
  return model.version === version ? [] : [note];
}

/** Opens the job form with this run's settings in it. */
export function useRunAgain(job: Job) {
  return useMutation({
    async mutationFn() {
      const model = await fetchModel(job.model_id);
      replaceSetup(model, setupOf(job), [
        `These are the settings of run ${job.id}.`,
        ...editedSince(model, job.model_version),
      ]);
      navigate(`/models/${model.id}/train`);
    },
    onError: notifyFailure("The model could not be opened"),
  });
}

export function AgainButton({
  again,
  label,
}: {
  again: UseMutationResult<void, Error, void>;
  label: string;
}) {
  return (
    <Button
      {...SMALL}
      leftSection={<IconRepeat size={14} />}
      loading={again.isPending}
      onClick={() => again.mutate()}
    >
      {label}
    </Button>
  );
}

export function RunAgain({ job }: { job: Job }) {
  return <AgainButton again={useRunAgain(job)} label="Run again with changes" />;
}

export function RunCurl({ job }: { job: Job }) {
  const path = `/jobs/${job.id}`;
  const controls = actionsOf(job).map((action): [string, Call] => [
    BUTTONS[action].children,
    { method: "POST", path: `${path}/${action}` },
  ]);
  const longer: Call = { method: "POST", path: `${path}/resume`, body: { epochs: longerEpochs(job) } };
  return (
    <CopyAsCode
      requests={{
        ...(canTrainLonger(job) ? { "Train longer": longer } : Object.fromEntries(controls)),
        "Read its metrics": { method: "GET", path: `${path}/metrics` },
        "Run it again": { method: "POST", path: "/jobs", body: requestOf(job) },
      }}
    />
  );
}

export function DeleteRun({ job, onDeleted }: { job: Job; onDeleted?: () => void }) {
  async function remove() {
    await reply(api.DELETE("/api/jobs/{job_id}", { params: { path: { job_id: job.id } } }));
    queryClient.setQueriesData<Job[]>({ queryKey: ["jobs", {}] }, (jobs) =>
      jobs?.filter(({ id }) => id !== job.id),
    );
    onDeleted?.();
    queryClient.removeQueries({ queryKey: ["jobs", job.id] });
    await refresh("checkpoints");
  }
  if (isActive(job)) return null;
  return (
    <DeleteButton
      what={`run ${job.id}`}
      consequence="Its curves, its log and its unnamed checkpoints go with it. Those that ever had a name stay."
      path={`/jobs/${job.id}`}
      remove={remove}
    />
  );
}
