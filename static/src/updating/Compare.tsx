/** Sets a checkpoint beside another, on rows that neither learnt from, and offers it the other's name. */

import { Button, Group, Select, SimpleGrid, Stack, Text } from "@mantine/core";
import { useMutation, useQuery } from "@tanstack/react-query";
import { api, reply } from "../api/client";
import { allCheckpointsQuery, datasetsQuery, jobQuery, ofCheckpoint, refresh } from "../api/queries";
import type { components } from "../api/schema";
import { type Checkpoint, isActive, type Job } from "../api/types";
import { checkpointTitle, scriptPath } from "../checkpoints/actions";
import type { ScoringProps } from "../checkpoints/Threshold";
import { navigate, useAddressQuery } from "../shell/address";
import { CopyAsCode } from "../shell/CopyAsCode";
import { notifyFailure } from "../shell/dialogs";
import { counted, formatList, titleOf } from "../shell/format";
import { Warnings } from "../shell/Message";
import { Section } from "../shell/Page";
import { Empty, Failure, Waiting } from "../shell/states";
import { metricTitle } from "../training/metrics";
import { DatasetSelect } from "./DatasetSelect";
import { PairedScores, VERDICTS } from "./PairedScores";

type Comparison = components["schemas"]["Comparison"];
type CompareRequest = components["schemas"]["CompareRequest"];

export function Compare({ checkpoint, signature }: ScoringProps) {
  const [address, change] = useAddressQuery();
  const others = useQuery(allCheckpointsQuery(false)).data?.filter(({ id }) => id !== checkpoint.id) ?? [];
  const job = useQuery({ ...jobQuery(checkpoint.job_id ?? 0), enabled: checkpoint.job_id !== null }).data;
  const other = others.find(({ id }) => id === (Number(address.get("against")) || job?.replaces));
  const datasetId = Number(address.get("dataset")) || signature.dataset_id;
  const dataset = useQuery(datasetsQuery).data?.find(({ id }) => id === datasetId);
  const split = (address.get("split") ?? undefined) as CompareRequest["split"];
  const body = other && dataset && { against: other.id, dataset_id: dataset.id, split };
  const query = useQuery({
    queryKey: ["comparison", checkpoint.id, body, checkpoint.threshold, other?.threshold],
    queryFn: ({ signal }) =>
      body &&
      reply(api.POST("/api/checkpoints/{ref}/compare", { ...ofCheckpoint(checkpoint.id), body, signal })),
    enabled: body !== undefined,
    staleTime: Number.POSITIVE_INFINITY,
  });
  const command = body && (
    <CopyAsCode request={{ method: "POST", path: `${scriptPath(checkpoint)}/compare`, body }} />
  );
  const choices = others.toSorted((a, b) => Number(a.name === null) - Number(b.name === null));
  return (
    <Section title="Compare on rows that neither learnt from" actions={command}>
      <SimpleGrid cols={3} spacing="xs">
        <Select
          label="Against"
          placeholder="Choose a checkpoint"
          searchable
          limit={200}
          data={choices.map((each) => ({ value: String(each.id), label: checkpointTitle(each) }))}
          value={other ? String(other.id) : null}
          onChange={(against) => change({ against })}
        />
        <DatasetSelect value={dataset?.id} onChange={(id) => change({ dataset: String(id), split: null })} />
        <Select
          label="Split"
          placeholder="Any"
          clearable
          data={Object.keys(dataset?.splits ?? {}).map((value) => ({ value, label: titleOf(value) }))}
          value={split ?? null}
          onChange={(chosen) => change({ split: chosen })}
        />
      </SimpleGrid>
      {!body && <Empty title="Nothing to compare yet">Choose the checkpoint in use, and a dataset.</Empty>}
      {query.isFetching && <Waiting label="Scoring both" />}
      {query.error && <Failure title="These two cannot be compared" error={query.error} />}
      {query.data && other && (
        <Result
          found={query.data}
          ours={checkpoint}
          theirs={other}
          noun={signature.window ? "window" : "row"}
        />
      )}
    </Section>
  );
}

interface ResultProps {
  found: Comparison;
  ours: Checkpoint;
  theirs: Checkpoint;
  noun: string;
}

function Result({ found, ours, theirs, noun }: ResultProps) {
  const { verdict, rows, decided_by, warnings } = found;
  const { word, link, colour } = VERDICTS[verdict];
  return (
    <>
      <Group gap="sm">
        <Stack gap={0} flex={1} role="status" aria-label="Verdict">
          <Text fw={600} c={colour}>
            {word} {link} “{checkpointTitle(theirs)}”
          </Text>
          <Text size="xs" c="dimmed">
            By {formatList(decided_by.map(metricTitle))}, on {counted(rows, noun)} that neither learnt from.
          </Text>
        </Stack>
        {theirs.name !== null && <MoveName name={theirs.name} to={ours} isAdvised={verdict === "better"} />}
      </Group>
      <PairedScores titles={[checkpointTitle(ours), checkpointTitle(theirs)]} found={found} />
      <Warnings texts={warnings} />
    </>
  );
}

function MoveName({ name, to, isAdvised }: { name: string; to: Checkpoint; isAdvised: boolean }) {
  const moving = useMutation({
    mutationFn: () =>
      reply(api.PATCH("/api/checkpoints/{ref}", { ...ofCheckpoint(to.id), body: { name, move: true } })),
    async onSuccess() {
      await refresh("checkpoints");
      navigate(`/checkpoints/${to.id}/names`);
    },
    onError: notifyFailure("The name could not be moved"),
  });
  return (
    <Button
      variant={isAdvised ? "filled" : "default"}
      loading={moving.isPending}
      onClick={() => moving.mutate()}
    >
      Move “{name}” here{to.name !== null && `, in place of “${to.name}”`}
    </Button>
  );
}

/** Leads from a retraining run that has ended to the comparison that it was made for. */
export function CompareRetrained({ job }: { job: Job }) {
  const isDue = job.replaces !== null && job.best_checkpoint_id !== null && !isActive(job);
  const all = useQuery({ ...allCheckpointsQuery(false), enabled: isDue }).data;
  const replaced = all?.find(({ id }) => id === job.replaces);
  if (!isDue || !replaced) return null;
  return (
    <Button component="a" href={`#/checkpoints/${job.best_checkpoint_id}/compare`}>
      Compare with “{checkpointTitle(replaced)}”
    </Button>
  );
}
