import "./form/form.css";

import { Accordion, Button, CloseButton, Group, Select, SimpleGrid, Stack, Text } from "@mantine/core";
import { IconDatabase, IconPlayerPlayFilled } from "@tabler/icons-react";
import { useMutation, useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { Link, useLocation } from "wouter";
import { api, reply } from "../api/client";
import { submitJob } from "../api/jobs";
import { datasetQuery, jobOptionsQuery, refresh } from "../api/queries";
import type { JobOptions, JobRequest } from "../api/types";
import { Problems } from "../editor/Problems";
import { toneOf, useCheck } from "../editor/report";
import { useSession } from "../editor/session";
import { CopyAsCode } from "../shell/CopyAsCode";
import { Form, FormFaults, Submit } from "../shell/Form";
import { Message } from "../shell/Message";
import { Refusals } from "../shell/refusals";
import { COUNT, SettingField, withSetting } from "../shell/SettingField";
import { Failure, Loaded } from "../shell/states";
import { useMarks } from "../sweeps/form/marks";
import { sweepRefusal, sweepRequest } from "../sweeps/form/request";
import { Searchable } from "../sweeps/form/Searchable";
import { SearchBox } from "../sweeps/form/SearchBox";
import type { SweepRequest } from "../sweeps/queries";
import { DataFields } from "./form/DataFields";
import { AugmentationSection, PreprocessingSection, ValidationSection } from "./form/DataSections";
import {
  LossSection,
  OptimizerSection,
  optimizerOf,
  ScheduleSection,
  StoppingSection,
  schemaOf,
  suitedTo,
} from "./form/LearningSections";
import { ArgsSection, MoreSection, WeightsSection } from "./form/ModelSections";
import { AveragingSection, GroupsSection } from "./form/WeightSections";
import { useRates } from "./rates";
import { jobData, jobRequest, useSetup } from "./setup";

const EPOCHS = 10;
const BATCH_SIZE = 64;

/** Starts a run, or a search if the request has a space. Gives its id. */
function useTraining() {
  const session = useSession();
  const [, change] = useSetup();
  return useMutation({
    async mutationFn(request: JobRequest | SweepRequest) {
      const saved = await session.flush();
      const pinned = (job: JobRequest) => ({ ...job, model_version: job.model_version ?? saved });
      const { id } =
        "space" in request
          ? await reply(api.POST("/api/sweeps", { body: { ...request, job: pinned(request.job) } }))
          : await submitJob(pinned(request));
      await refresh("jobs", "sweeps");
      return id;
    },
    onSuccess() {
      // An earlier version is asked for once, or later edits to the canvas would seem to do nothing.
      change({ notes: undefined, model_version: undefined });
    },
  });
}

export function TrainForm() {
  const [setup] = useSetup();
  const { report, error } = useCheck();
  const options = useQuery(jobOptionsQuery);
  const training = useTraining();
  const [, navigate] = useLocation();
  const data = jobData(setup);
  const model_id = useSession().model.id;
  const { space } = useMarks();
  const isSearch = Object.keys(space).length > 0;
  const param_groups = useRates();
  const job = data && jobRequest({ ...setup, param_groups }, data, model_id);
  const search = job && isSearch ? sweepRequest(job, { ...setup.search, space }) : undefined;
  const request = search ?? job;
  const refusal = sweepRefusal(training.variables, training.error);

  const isAnswered = JSON.stringify(training.variables) === JSON.stringify(request);
  const failure = isAnswered && !refusal && training.error;
  const found = report?.problems ?? [];
  // A layer that waits for data says nothing new while there is none, or while the data has a fault of its own.
  const showsHints = data && !found.some((problem) => toneOf(problem) === "error");
  const problems = found.filter((problem) => showsHints || toneOf(problem) !== "hint");
  const refusals = [failure, error, ...problems.filter((one) => toneOf(one) === "error")];
  // The report is of the canvas with its own args. Of any other network, the server is the judge.
  const isSound = report?.valid || !!setup.model_version || Object.keys(setup.args ?? {}).length > 0;
  // Given at the call, it is not run for someone who has since gone elsewhere.
  const onSuccess = (id: number) => navigate(isSearch ? `~/searches/${id}` : `/runs/${id}`);
  return (
    <Form action={request && ((until) => training.mutate(request, { onSuccess, ...until }))}>
      <Notes />
      <Loaded query={options} what="the job’s options">
        {(loaded) => (
          <Refusals value={refusals.map((one) => (one ? one.message : undefined))}>
            <Settings options={loaded} search={<SearchBox refusal={isAnswered ? refusal : undefined} />} />
          </Refusals>
        )}
      </Loaded>
      <Stack className="start-bar" gap={6}>
        {(error || failure || problems.length > 0) && (
          <Stack className="scrolls" gap={6} tabIndex={0} role="region" aria-label="Problems of the job">
            {error && <Failure title="The model could not be checked with this data" error={error} />}
            {failure && (
              <Failure title={`${isSearch ? "The search" : "Training"} could not start`} error={failure} />
            )}
            <Problems problems={problems} locate />
          </Stack>
        )}
        <FormFaults />
        <Group gap={6} wrap="nowrap">
          <Submit
            size="sm"
            flex={1}
            leftSection={<IconPlayerPlayFilled size={14} />}
            disabled={!data || !isSound}
            loading={training.isPending}
          >
            {isSearch ? "Start the search" : "Start training"}
          </Submit>
          {request && (
            <CopyAsCode request={{ method: "POST", path: isSearch ? "/sweeps" : "/jobs", body: request }} />
          )}
        </Group>
        {!data && (
          <Text size="xs" c="dimmed" ta="center">
            Choose {setup.data ? "what to predict" : "data"} first.
          </Text>
        )}
      </Stack>
    </Form>
  );
}

function Notes() {
  const [{ notes = [] }, change] = useSetup();
  if (notes.length === 0) return null;
  return (
    <div className="problem setup-notes" data-tone="hint" role="note">
      {notes.map((note) => (
        <p key={note}>
          <Message text={note} />
        </p>
      ))}
      <CloseButton
        aria-label="Dismiss"
        size="sm"
        pos="absolute"
        top={3}
        right={3}
        onClick={() => change({ notes: [] })}
      />
    </div>
  );
}

function Settings({ options, search }: { options: JobOptions; search: ReactNode }) {
  const [{ data, epochs = EPOCHS }] = useSetup();
  const query = useQuery({ ...datasetQuery(data?.dataset_id ?? 0), enabled: !!data });
  const bound = data && query.data && { data, dataset: query.data };
  return (
    <>
      {data && !query.error ? (
        <Loaded query={query} what="the dataset">
          {(dataset) => <DataFields dataset={dataset} data={data} />}
        </Loaded>
      ) : (
        <Button
          component={Link}
          href="/data"
          variant="light"
          size="sm"
          leftSection={<IconDatabase size={16} />}
        >
          Choose data
        </Button>
      )}
      <Basics options={options} />
      {search}
      <Accordion className="form-sections" multiple order={2} keepMounted={false} transitionDuration={0}>
        {bound && (
          <>
            <ValidationSection {...bound} />
            <PreprocessingSection {...bound} />
            <AugmentationSection {...bound} />
          </>
        )}
        <OptimizerSection options={options} />
        <LossSection options={options} />
        <ScheduleSection options={options} epochs={epochs} />
        <AveragingSection options={options} />
        <GroupsSection options={options} />
        <StoppingSection options={options} />
        <WeightsSection />
        <ArgsSection />
        <MoreSection />
      </Accordion>
    </>
  );
}

function Basics({ options }: { options: JobOptions }) {
  const [setup, change] = useSetup();
  const optimizer = optimizerOf(setup);
  const rate = schemaOf(options.optimizers, optimizer)?.properties?.lr;
  function chooseOptimizer(type: string | null) {
    const chosen = withSetting({ type }, "lr", optimizer.lr);
    // What was turned off for Adagrad comes back with the next optimizer.
    const isFreed = optimizer.type === "Adagrad";
    const schedule =
      setup.schedule && isFreed ? withSetting(setup.schedule, "cycle_momentum", undefined) : setup.schedule;
    change({ optimizer: chosen, schedule: schedule && suitedTo(chosen, schedule) });
  }
  return (
    <SimpleGrid cols={2} spacing="xs">
      <Searchable path="epochs">
        <SettingField<number>
          label="Epochs"
          schema={{ ...COUNT, default: EPOCHS }}
          value={setup.epochs}
          onChange={(epochs) => change({ epochs })}
        />
      </Searchable>
      <Searchable path="batch_size">
        <SettingField<number>
          label="Batch size"
          schema={{ ...COUNT, default: BATCH_SIZE }}
          value={setup.batch_size}
          onChange={(batch_size) => change({ batch_size })}
        />
      </Searchable>
      <Searchable path="optimizer.type">
        <Select
          label="Optimizer"
          data={options.optimizers.map(({ type }) => type)}
          value={String(optimizer.type)}
          onChange={chooseOptimizer}
        />
      </Searchable>
      <Searchable path="optimizer.lr">
        <SettingField
          label="Learning rate"
          schema={{ ...rate, description: undefined }}
          value={optimizer.lr}
          onChange={(lr) => change({ optimizer: withSetting(optimizer, "lr", lr) })}
        />
      </Searchable>
    </SimpleGrid>
  );
}
