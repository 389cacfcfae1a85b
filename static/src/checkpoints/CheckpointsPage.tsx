import { Button, Checkbox, Group } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { useQuery } from "@tanstack/react-query";
import { listedCheckpointsQuery, modelQuery, queueQuery } from "../api/queries";
import type { Checkpoint } from "../api/types";
import { ImportModel } from "../home/ImportModel";
import { useAddressQuery } from "../shell/address";
import { formatBytes, formatTime } from "../shell/format";
import { type Column, Listing } from "../shell/Listing";
import { Page } from "../shell/Page";
import { Pager, usePaging } from "../shell/paging";
import { SearchField } from "../shell/SearchField";
import { Empty, Loaded } from "../shell/states";
import { describeScore } from "../training/metrics";
import { CheckpointTools, checkpointTitle, isFromSearch } from "./actions";

export function ModelLink({ id }: { id: number }) {
  return <a href={`#/models/${id}/checkpoints`}>{useQuery(modelQuery(id)).data?.name ?? `Model ${id}`}</a>;
}

function originOf(checkpoint: Checkpoint) {
  const { job_id, epoch } = checkpoint;
  if (job_id !== null) return <a href={`#/runs/${job_id}`}>Run {job_id}</a>;
  if (isFromSearch(checkpoint)) return "A search";
  return epoch === null ? "A file" : "A deleted run";
}

const COLUMNS: Column<Checkpoint>[] = [
  {
    title: "Checkpoint",
    className: "lead",
    show: (checkpoint) => <a href={`#/checkpoints/${checkpoint.id}`}>{checkpointTitle(checkpoint)}</a>,
  },
  { title: "Model", show: ({ model_id }) => <ModelLink id={model_id} /> },
  { title: "From", show: originOf },
  { title: "Score", show: (each) => describeScore(each.metrics, each.intervals, each.validation_rows) },
  { title: "Size", className: "number", show: ({ size }) => formatBytes(size) },
  { title: "Saved", className: "number quiet", show: ({ created_at }) => formatTime(created_at) },
];

export function CheckpointsPage() {
  const [address, change] = useAddressQuery();
  const typed = address.get("search") ?? "";
  const [search] = useDebouncedValue(typed, 150);
  const named = address.has("named") || undefined;
  const paging = usePaging(25);
  const isTraining = !!useQuery(queueQuery).data?.length;
  const query = useQuery(listedCheckpointsQuery({ search, named, ...paging.range }, isTraining));
  const showAll = (
    <Button variant="default" onClick={() => change({ search: null, named: null })}>
      Show all
    </Button>
  );
  const nothing =
    search || named ? (
      <Empty title="No checkpoint matches" actions={showAll}>
        The search looks in the names of checkpoints and of their models.
      </Empty>
    ) : (
      <Empty
        title="No checkpoints yet"
        actions={
          <Button component="a" href="#/">
            Train a model
          </Button>
        }
      >
        A run saves its weights after every epoch. Try them, name them and download them here. A search keeps
        them with each trial’s run.
      </Empty>
    );
  return (
    <Page
      title="Checkpoints"
      actions={
        <>
          <Button component="a" href="#/evaluations" variant="default">
            Evaluations
          </Button>
          <ImportModel />
        </>
      }
    >
      <Group gap="sm">
        <SearchField label="Search checkpoints" value={typed} onChange={(text) => change({ search: text })} />
        <Checkbox
          label="Named only"
          checked={!!named}
          onChange={() => change({ named: named ? null : "yes" })}
        />
      </Group>
      <Loaded query={query} what="the checkpoints">
        {({ items, total }) => (
          <div className="card">
            {total === 0 ? (
              nothing
            ) : (
              <Listing
                label="Checkpoints"
                items={items}
                columns={COLUMNS}
                tools={(checkpoint) => <CheckpointTools checkpoint={checkpoint} />}
              />
            )}
            <Pager paging={paging} total={total} />
          </div>
        )}
      </Loaded>
    </Page>
  );
}
