import { Box, Button, NumberInput, Select, SimpleGrid, Stack, Text, TextInput } from "@mantine/core";
import { IconPlayerPlayFilled } from "@tabler/icons-react";
import { useMutation, useQuery } from "@tanstack/react-query";
import type { FormEvent } from "react";
import { useLocation } from "wouter";
import { api, reply } from "../api/client";
import { checkpointsQuery, refresh } from "../api/queries";
import type { JobData } from "../api/types";
import { DataFields } from "../data/DataFields";
import { Problems } from "../editor/Problems";
import { toneOf, useCheck } from "../editor/report";
import { useSession } from "../editor/session";
import { Failure } from "../shell/states";
import { checkpointTitle } from "./CheckpointCard";
import { SCHEDULES } from "./schedules";
import { jobData, jobSettings, useSetup } from "./setup";

const OPTIMIZERS = ["Adam", "AdamW", "SGD", "RMSprop", "Adagrad"];
const WHOLE = { required: true, withAsterisk: false, min: 1, allowDecimal: false, allowNegative: false };

function useTraining() {
  const session = useSession();
  const [setup] = useSetup();
  const [, navigate] = useLocation();
  return useMutation({
    async mutationFn(data: JobData) {
      const model_version = await session.flush();
      const body = { ...jobSettings(setup), model_id: session.model.id, model_version, data };
      const job = await reply(api.POST("/api/jobs", { body }));
      await refresh("jobs");
      return job;
    },
    onSuccess: (job) => navigate(`/runs/${job.id}`),
  });
}

export function TrainForm() {
  const [setup] = useSetup();
  const { report, error } = useCheck();
  const training = useTraining();
  const data = jobData(setup);
  const problems = report?.problems.filter((problem) => data || toneOf(problem) !== "hint") ?? [];
  function submit(event: FormEvent) {
    event.preventDefault();
    if (data) training.mutate(data);
  }
  return (
    <Stack component="form" gap="xs" onSubmit={submit}>
      <h2 className="eyebrow">Data</h2>
      <DataFields />
      <Box component="h2" className="eyebrow" mt="sm">
        Settings
      </Box>
      <Settings />
      {error && <Failure title="The model could not be checked with this data" error={error} />}
      {training.error && <Failure title="Training could not start" error={training.error} />}
      <Button
        type="submit"
        size="sm"
        mt={4}
        leftSection={<IconPlayerPlayFilled size={14} />}
        disabled={!data || !report?.valid}
        loading={training.isPending}
      >
        Start training
      </Button>
      {!(data && report?.valid) && (
        <Text size="xs" c="dimmed" ta="center">
          {data ? problems.length > 0 && "Mend these problems first." : "Choose data and a target first."}
        </Text>
      )}
      <Problems problems={problems} locate />
    </Stack>
  );
}

function Settings() {
  const [setup, change] = useSetup();
  return (
    <>
      <SimpleGrid cols={2} spacing="xs">
        <NumberInput
          {...WHOLE}
          label="Epochs"
          value={setup.epochs}
          onChange={(epochs) => change({ epochs })}
        />
        <NumberInput
          {...WHOLE}
          label="Batch size"
          value={setup.batchSize}
          onChange={(batchSize) => change({ batchSize })}
        />
        <Select
          label="Optimizer"
          data={OPTIMIZERS}
          value={setup.optimizer}
          onChange={(optimizer) => optimizer && change({ optimizer })}
        />
        <TextInput
          label="Learning rate"
          type="number"
          step="any"
          min={0}
          required
          withAsterisk={false}
          value={setup.rate}
          onChange={(event) => change({ rate: event.target.value })}
        />
        <Select
          label="Schedule"
          description={SCHEDULES[setup.schedule]?.description}
          data={Object.entries(SCHEDULES).map(([value, { label }]) => ({ value, label }))}
          value={setup.schedule}
          onChange={(schedule) => schedule && change({ schedule })}
        />
        <NumberInput
          {...WHOLE}
          required={false}
          label="Stop early after"
          description="Epochs in a row with no gain."
          placeholder="Never"
          value={setup.patience}
          onChange={(patience) => change({ patience })}
        />
      </SimpleGrid>
      <StartFrom />
    </>
  );
}

/** Offers the checkpoints that are kept for good: the named and the imported. */
function StartFrom() {
  const [{ startFrom }, change] = useSetup();
  const checkpoints = useQuery(checkpointsQuery({ model_id: useSession().model.id })).data ?? [];
  const kept = checkpoints.filter(
    ({ id, name, job_id }) => name !== null || job_id === null || id === startFrom,
  );
  if (kept.length === 0 && startFrom === null) return null;
  const options = kept.map((checkpoint) => ({
    value: String(checkpoint.id),
    label: checkpointTitle(checkpoint),
  }));
  return (
    <Select
      label="Start from"
      data={[{ value: "fresh", label: "Fresh weights" }, ...options]}
      placeholder="A deleted checkpoint"
      value={String(startFrom ?? "fresh")}
      onChange={(value) => change({ startFrom: value === "fresh" ? null : Number(value) })}
    />
  );
}
