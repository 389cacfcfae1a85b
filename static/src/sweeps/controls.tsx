/** Offers what can be done to a search. */

import { Button, Group, Popover } from "@mantine/core";
import { IconPlayerTrackNext, IconTrophy } from "@tabler/icons-react";
import { useMutation } from "@tanstack/react-query";
import { useState } from "react";
import { api, reply } from "../api/client";
import type { Call } from "../api/curl";
import { fetchModel, queryClient, refresh } from "../api/queries";
import { isActive, type JobRequest } from "../api/types";
import { navigate } from "../shell/address";
import { CopyAsCode } from "../shell/CopyAsCode";
import { DeleteButton } from "../shell/DeleteButton";
import { confirm, notifyFailure } from "../shell/dialogs";
import { ActionButton, Form, Submit } from "../shell/Form";
import { counted } from "../shell/format";
import { COUNT, SettingField } from "../shell/SettingField";
import { type Action, AgainButton, actionsOf, BUTTONS, editedSince, SMALL } from "../training/RunControls";
import { ownSetup, replaceSetup } from "../training/setup";
import { ofSweep, type Sweep, type SweepRequest, type Trial } from "./queries";
import { endedCount } from "./ranking";
import { combinations, type Space } from "./space";

const MORE_TRIALS = 10;
/** Matches the groups of settings that the API can search too, but that no one field stands for. */
const WHOLE_GROUPS =
  /^(optimizer|loss|schedule|clipping|averaging|early_stopping|augmentation|freeze|data\.exclude)$/;

function useControl({ id }: Sweep) {
  return useMutation({
    mutationFn: (order: Action | { trials: number }) =>
      typeof order === "string"
        ? reply(api.POST(`/api/sweeps/{sweep_id}/${order}`, ofSweep(id)))
        : reply(api.POST("/api/sweeps/{sweep_id}/extend", { ...ofSweep(id), body: order })),
    onSettled: () => refresh("sweeps", "jobs"),
    onError: (error, order) =>
      notifyFailure(`Could not ${typeof order === "string" ? order : "extend"} search ${id}`)(error),
  });
}

/** Returns a search's actions. It fails for what it tries, so going on would only fail again. */
function offeredActions(sweep: Sweep): Action[] {
  return sweep.status === "failed" ? [] : actionsOf(sweep);
}

export function SweepControls({ sweep }: { sweep: Sweep }) {
  const control = useControl(sweep);
  function act(action: Action) {
    if (action !== "cancel") return control.mutate(action);
    confirm({
      title: `Cancel search ${sweep.id}?`,
      consequence: "Training stops. The trials so far are kept, and so is the winner among them.",
      verb: "Cancel the search",
      act: () => control.mutate(action),
    });
  }
  const isExhausted = sweep.status === "succeeded" && endedCount(sweep) < sweep.trials;
  return (
    <>
      {offeredActions(sweep).map((action) => (
        <Button
          key={action}
          {...SMALL}
          {...BUTTONS[action]}
          disabled={control.isPending}
          onClick={() => act(action)}
        />
      ))}
      {sweep.status !== "failed" && !isExhausted && <Extend sweep={sweep} />}
    </>
  );
}

function Extend({ sweep }: { sweep: Sweep }) {
  const control = useControl(sweep);
  const [isOpen, setOpen] = useState(false);
  const total = combinations(sweep.space as Space);
  const left = (total ?? Number.POSITIVE_INFINITY) - sweep.trials;
  const [typed, setMore] = useState<number>();
  const more = typed ?? Math.min(MORE_TRIALS, left);
  const ofAll = total === undefined ? "" : `, of ${counted(total, "combination")}`;
  if (left <= 0) return null;
  function onSuccess() {
    setOpen(false);
    setMore(undefined);
  }
  return (
    <Popover
      opened={isOpen}
      onChange={setOpen}
      width={260}
      position="bottom-end"
      shadow="md"
      trapFocus
      returnFocus
    >
      <Popover.Target>
        <Button {...SMALL} leftSection={<IconPlayerTrackNext size={14} />} onClick={() => setOpen(!isOpen)}>
          More trials
        </Button>
      </Popover.Target>
      <Popover.Dropdown p="sm">
        <Form action={(until) => control.mutate({ trials: sweep.trials + more }, { onSuccess, ...until })}>
          <SettingField<number>
            label="Trials to add"
            schema={{
              ...COUNT,
              maximum: left,
              description: `On top of the ${counted(sweep.trials, "trial")} so far${ofAll}.`,
            }}
            required
            selectsOnFocus
            value={more}
            onChange={setMore}
          />
          <Group justify="flex-end">
            <Submit loading={control.isPending}>Add</Submit>
          </Group>
        </Form>
      </Popover.Dropdown>
    </Popover>
  );
}

function requestOf(sweep: Sweep): SweepRequest {
  const { job, space, trials, sampler, stop_poor_trials, seed, max_parameters, max_multiply_adds, parallel } =
    sweep;
  const options = { sampler, stop_poor_trials, seed, max_parameters, max_multiply_adds, parallel };
  return { job, space, trials, ...options } as SweepRequest;
}

/** Opens the job form with this search in it. */
export function SearchAgain({ sweep }: { sweep: Sweep }) {
  const again = useMutation({
    async mutationFn() {
      const model = await fetchModel(sweep.model_id);
      const { job, ...search } = requestOf(sweep);
      const { model_id: _, model_version: __, ...setup } = job as JobRequest;
      const notes = [
        `These are the settings of search ${sweep.id}.`,
        ...Object.keys(sweep.space)
          .filter((path) => WHOLE_GROUPS.test(path))
          .map((path) => `The form cannot search \`${path}\` as a whole, so that is left out.`),
        ...editedSince(model, sweep.model_version),
      ];
      replaceSetup(model, { ...setup, search }, notes);
      navigate(`/models/${model.id}/train`);
    },
    onError: notifyFailure("The model could not be opened"),
  });
  return <AgainButton again={again} label="Search again with changes" />;
}

export function useMakeModel(sweep: Sweep) {
  return useMutation({
    async mutationFn({ job_id, number }: Trial) {
      const { model } = await reply(
        api.POST("/api/sweeps/{sweep_id}/model", { ...ofSweep(sweep.id), body: { job_id } }),
      );
      replaceSetup(model, ownSetup(model), [
        `This is trial ${number} of search ${sweep.id}: its network is on the canvas, and its settings are in this form.`,
        "It is already trained. Try or download its weights under `Checkpoints`.",
      ]);
      navigate(`/models/${model.id}/train`);
      void refresh("models", "checkpoints");
    },
    onError: notifyFailure("The model could not be made"),
  });
}

export function MakeWinner({ sweep, winner }: { sweep: Sweep; winner: Trial }) {
  const making = useMakeModel(sweep);
  return (
    <ActionButton
      leftSection={<IconTrophy size={14} />}
      loading={making.isPending}
      onClick={() => making.mutate(winner)}
    >
      Make the winner a model
    </ActionButton>
  );
}

export function SweepCurl({ sweep }: { sweep: Sweep }) {
  const path = `/sweeps/${sweep.id}`;
  const controls = offeredActions(sweep).map((action): [string, Call] => [
    BUTTONS[action].children,
    { method: "POST", path: `${path}/${action}` },
  ]);
  return (
    <CopyAsCode
      requests={{
        ...Object.fromEntries(controls),
        "More trials": {
          method: "POST",
          path: `${path}/extend`,
          body: { trials: sweep.trials + MORE_TRIALS },
        },
        "Read its trials": { method: "GET", path: `${path}/trials` },
        "Make the winner a model": { method: "POST", path: `${path}/model` },
        "Search again": { method: "POST", path: "/sweeps", body: requestOf(sweep) },
      }}
    />
  );
}

export function DeleteSweep({ sweep, onDeleted }: { sweep: Sweep; onDeleted?: () => void }) {
  async function remove() {
    await reply(api.DELETE("/api/sweeps/{sweep_id}", ofSweep(sweep.id)));
    onDeleted?.();
    for (const queryKey of [
      ["sweeps", sweep.id],
      ["sweep importance", sweep.id],
      ...sweep.job_ids.map((id) => ["jobs", id]),
    ])
      queryClient.removeQueries({ queryKey });
    await refresh("sweeps", "jobs", "checkpoints");
  }
  if (isActive(sweep)) return null;
  return (
    <DeleteButton
      what={`search ${sweep.id}`}
      consequence="Its trials go with it, with their runs and unnamed checkpoints. Named checkpoints stay, and so do models made from it."
      path={`/sweeps/${sweep.id}`}
      remove={remove}
    />
  );
}
