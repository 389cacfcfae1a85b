import { Button, Checkbox, Group } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { allCheckpointsQuery, jobsQuery, modelQuery, modelsQuery, queueQuery } from "../api/queries";
import type { Checkpoint, Job } from "../api/types";
import { ImportModel } from "../home/ImportModel";
import { useAddressQuery } from "../shell/address";
import { formatBytes } from "../shell/format";
import { type Column, Listing, timeColumn } from "../shell/Listing";
import { Page } from "../shell/Page";
import { Empty, Loaded } from "../shell/states";
import { describeScore, headlineOf } from "../training/metrics";
import { checkpointTitle, isFromSearch } from "./actions";
import { BestBadge } from "./CheckpointCard";
import { CheckpointTools } from "./CheckpointTools";

export function ModelLink({ id }: { id: number }) {
  return <a href={`#/models/${id}/checkpoints`}>{useQuery(modelQuery(id)).data?.name ?? `Model ${id}`}</a>;
}

type Listed = Checkpoint & { modelName: string; job: Job | undefined };

function originOf(checkpoint: Checkpoint): string {
  if (checkpoint.job_id !== null) return `Run ${checkpoint.job_id}`;
  if (isFromSearch(checkpoint)) return "A search";
  return checkpoint.epoch === null ? "A file" : "A deleted run";
}

const scoreOf = ({ metrics, job }: Listed) => headlineOf(metrics, undefined, undefined, job?.monitor);

const COLUMNS: Column<Listed>[] = [
  {
    key: "name",
    title: "Checkpoint",
    className: "lead",
    value: checkpointTitle,
    show: (each) => (
      <Group gap={6} wrap="nowrap">
        <a href={`#/checkpoints/${each.id}`}>{checkpointTitle(each)}</a>
        <BestBadge checkpoint={each} job={each.job} />
      </Group>
    ),
  },
  {
    key: "model",
    title: "Model",
    value: (each) => each.modelName,
    show: (each) => <a href={`#/models/${each.model_id}/checkpoints`}>{each.modelName}</a>,
  },
  {
    key: "from",
    title: "From",
    value: originOf,
    show: (each) =>
      each.job_id === null ? originOf(each) : <a href={`#/runs/${each.job_id}`}>{originOf(each)}</a>,
  },
  {
    key: "score",
    title: "Score",
    className: "wide",
    value: (each) => scoreOf(each)?.value,
    kind: (each) => scoreOf(each)?.name,
    text: (each) =>
      describeScore(each.metrics, each.intervals, each.validation_rows, each.job?.monitor, each.members),
  },
  {
    key: "size",
    title: "Size",
    className: "number",
    value: ({ size }) => size,
    show: ({ size }) => formatBytes(size),
  },
  timeColumn("saved", "Saved", ({ created_at }) => created_at),
];

export function CheckpointsPage() {
  const isTraining = !!useQuery(queueQuery).data?.length;
  const query = useQuery(allCheckpointsQuery(isTraining));
  const actions = (
    <>
      <Button component="a" href="#/evaluations" variant="default">
        Evaluations
      </Button>
      <ImportModel />
    </>
  );
  const onward = (
    <Button component="a" href="#/">
      Train a model
    </Button>
  );
  return (
    <Page title="Checkpoints" actions={actions}>
      <Loaded query={query} what="the checkpoints">
        {(checkpoints) =>
          checkpoints.length > 0 ? (
            <Checkpoints checkpoints={checkpoints} />
          ) : (
            <div className="card">
              <Empty title="No checkpoints yet" actions={onward}>
                A run saves its weights after every epoch. Try them, name them and download them here. A
                search keeps them with each trial’s run.
              </Empty>
            </div>
          )
        }
      </Loaded>
    </Page>
  );
}

function Checkpoints({ checkpoints }: { checkpoints: Checkpoint[] }) {
  const [address, change] = useAddressQuery();
  const isNamedOnly = address.has("named");
  const names = new Map(useQuery(modelsQuery).data?.map(({ id, name }) => [id, name]));
  const jobs = new Map<number | null, Job>(useQuery(jobsQuery()).data?.map((job) => [job.id, job]));
  const items = checkpoints
    .filter(({ name }) => name !== null || !isNamedOnly)
    .map((each) => ({
      ...each,
      modelName: names.get(each.model_id) ?? `Model ${each.model_id}`,
      job: jobs.get(each.job_id),
    }));
  return (
    <Listing
      label="Checkpoints"
      items={items}
      columns={COLUMNS}
      order="-saved"
      filters={
        <Checkbox
          label="Named only"
          checked={isNamedOnly}
          onChange={() => change({ named: isNamedOnly ? null : "yes" })}
        />
      }
      tools={(checkpoint) => <CheckpointTools checkpoint={checkpoint} />}
    />
  );
}
