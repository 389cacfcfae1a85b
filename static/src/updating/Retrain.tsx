/** Offers to train a checkpoint's model again, from the checkpoint or from the dataset that has grown. */

import { Anchor, Checkbox, Group, SegmentedControl, Select, Text } from "@mantine/core";
import { useMutation, useQuery } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import { api, reply } from "../api/client";
import {
  checkpointsQuery,
  datasetsQuery,
  jobsQuery,
  MAX_PAGE_SIZE,
  ofCheckpoint,
  refresh,
} from "../api/queries";
import type { Checkpoint, Dataset } from "../api/types";
import { checkpointTitle, scriptPath } from "../checkpoints/actions";
import type { ScoringProps } from "../checkpoints/Threshold";
import { navigate } from "../shell/address";
import { CopyAsCode } from "../shell/CopyAsCode";
import { Form, Submit } from "../shell/Form";
import { Section } from "../shell/Page";
import { Failure } from "../shell/states";
import { ancestry } from "./ancestry";
import { DatasetSelect } from "./DatasetSelect";

interface RetrainFormProps {
  checkpoint: Checkpoint | undefined;
  datasetId: number | undefined;
  /** Chooses whichever of the two the view does not fix. */
  children: ReactNode;
}

const STARTS = [
  { value: "afresh", label: "Afresh" },
  { value: "weights", label: "From its weights" },
];

function RetrainForm({ checkpoint, datasetId, children }: RetrainFormProps) {
  const [from_weights, setFromWeights] = useState(false);
  const [keep_threshold, setKeepThreshold] = useState(true);
  const body = { dataset_id: datasetId ?? 0, from_weights, keep_threshold };
  const starting = useMutation({
    mutationFn: (id: number) =>
      reply(api.POST("/api/checkpoints/{ref}/retrain", { ...ofCheckpoint(id), body })),
    async onSuccess({ id }) {
      await refresh("jobs");
      navigate(`/runs/${id}`);
    },
  });
  const ready = datasetId === undefined ? undefined : checkpoint;
  return (
    <Form gap="sm" action={ready && ((until) => starting.mutate(ready.id, until))}>
      {children}
      <SegmentedControl
        aria-label="Start"
        data={STARTS}
        value={from_weights ? "weights" : "afresh"}
        onChange={(start) => setFromWeights(start === "weights")}
      />
      {checkpoint?.threshold != null && (
        <Checkbox
          label={`Carry over its threshold of ${checkpoint.threshold}`}
          checked={keep_threshold}
          onChange={(event) => setKeepThreshold(event.target.checked)}
        />
      )}
      <Text size="xs" c="dimmed">
        The run has the same model and settings. It holds out rows that this checkpoint never learnt from, so
        that the two can be compared.
      </Text>
      <Group gap="xs">
        <Submit disabled={!ready} loading={starting.isPending}>
          Retrain
        </Submit>
        {ready && <CopyAsCode request={{ method: "POST", path: `${scriptPath(ready)}/retrain`, body }} />}
      </Group>
      {starting.error && <Failure title="It cannot be retrained" error={starting.error} />}
    </Form>
  );
}

export function RetrainCheckpoint({ checkpoint, signature: { dataset_id: own } }: ScoringProps) {
  const datasets = useQuery(datasetsQuery).data ?? [];
  const [chosen, setChosen] = useState<number>();
  const latest = datasets.find(
    (each) => each.status === "ready" && own !== null && ancestry(each, datasets).includes(own),
  );
  const datasetId = chosen ?? latest?.id;
  return (
    <div className="halves">
      <Section title="Retrain on newer rows">
        <RetrainForm checkpoint={checkpoint} datasetId={datasetId}>
          <DatasetSelect value={datasetId} onChange={setChosen} />
          {own !== null && datasets.some(({ id }) => id === own) && (
            <Anchor size="xs" href={`#/datasets/${own}/add`}>
              Add rows to the dataset that it was trained on
            </Anchor>
          )}
        </RetrainForm>
      </Section>
    </div>
  );
}

/** Lists the named checkpoints, and then the best of each run on the datasets that this one grew from. */
export function RetrainOnDataset({ dataset }: { dataset: Dataset }) {
  const earlier = ancestry(dataset, useQuery(datasetsQuery).data ?? []);
  const jobs = useQuery(jobsQuery()).data?.filter(({ data }) => earlier.includes(data.dataset_id)) ?? [];
  const all = useQuery(checkpointsQuery({ unnamed_trials: false, limit: MAX_PAGE_SIZE })).data?.items ?? [];
  const isRelated = ({ model_id }: Checkpoint) => jobs.some((job) => job.model_id === model_id);
  const named = all.filter(({ name, epoch }) => name !== null && epoch !== null);
  const best = all.filter(
    ({ id, name }) => name === null && jobs.some((job) => job.best_checkpoint_id === id),
  );
  const offered = [...named.filter(isRelated), ...best, ...named.filter((each) => !isRelated(each))];
  const [chosen, setChosen] = useState<string | null>(null);
  const checkpoint = offered.find((each) => (chosen ? String(each.id) === chosen : isRelated(each)));
  if (offered.length === 0) return null;
  return (
    <Section title="Retrain on these rows">
      <RetrainForm checkpoint={checkpoint} datasetId={dataset.id}>
        <Select
          label="Checkpoint"
          placeholder="Choose a checkpoint"
          data={offered.map((each) => ({ value: String(each.id), label: checkpointTitle(each) }))}
          value={checkpoint ? String(checkpoint.id) : null}
          onChange={setChosen}
        />
      </RetrainForm>
    </Section>
  );
}

/** Names the dataset that one grew from, for a line of facts. */
export function GrownFrom({ parentId }: { parentId: number }) {
  const parent = useQuery(datasetsQuery).data?.find(({ id }) => id === parentId);
  return (
    parent && (
      <>
        {" · made by adding rows to "}
        <a href={`#/datasets/${parent.id}`}>{parent.name}</a>
      </>
    )
  );
}
