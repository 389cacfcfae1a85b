import { Button, Group, Progress, Select, Stack, Text } from "@mantine/core";
import { IconChartLine } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { useEffect } from "react";
import { jobsQuery, queueQuery } from "../api/queries";
import { isActive, type Job } from "../api/types";
import { MAX_LINES } from "../charts/Chart";
import { useAddressQuery } from "../shell/address";
import { counted, formatCount, formatDuration, titleOf } from "../shell/format";
import { Page, Section } from "../shell/Page";
import { matches, SearchField } from "../shell/SearchField";
import { Empty, Loaded } from "../shell/states";
import { RunControls } from "../training/RunControls";
import { StatusBadge, shareDone } from "../training/status";
import { RunsTable } from "./RunsTable";

interface Filter {
  key: string;
  label: string;
  of: (job: Job) => [value: string, label: string];
}

const FILTERS: Filter[] = [
  { key: "model", label: "Model", of: (job) => [String(job.model_id), job.model_name] },
  { key: "dataset", label: "Dataset", of: (job) => [String(job.data.dataset_id), job.dataset_name] },
  { key: "status", label: "Status", of: ({ status }) => [status, titleOf(status)] },
];

export function RunsPage() {
  const query = useQuery(jobsQuery());
  const queue = useQuery(queueQuery).data;
  // A run that a program or another tab starts shows up in the queue first.
  const unheardOf = queue?.find(
    ({ id }) => query.data?.some((job) => job.id === id && isActive(job)) === false,
  )?.id;
  useEffect(() => {
    if (unheardOf !== undefined) void query.refetch({ cancelRefetch: false });
  }, [unheardOf, query.refetch]);
  return (
    <Page title="Runs">
      <Loaded query={query} what="the runs">
        {(jobs) =>
          jobs.length === 0 ? (
            <div className="card">
              <Empty
                title="No runs yet"
                actions={
                  <Button component="a" href="#/">
                    Train a model
                  </Button>
                }
              >
                Each training of a model is kept here, to sort, filter and compare.
              </Empty>
            </div>
          ) : (
            <>
              <Queue jobs={jobs} />
              <Runs jobs={jobs} />
            </>
          )
        }
      </Loaded>
    </Page>
  );
}

function Runs({ jobs }: { jobs: Job[] }) {
  const [query, change] = useAddressQuery();
  const search = query.get("search") ?? "";
  const picked = query.getAll("pick").filter((id) => jobs.some((job) => String(job.id) === id));
  const sweep = Number(query.get("sweep")) || null;
  // A search has many trials, and lists them itself.
  const listed = jobs.filter(({ sweep_id }) => sweep_id === sweep);
  const shown = listed.filter(
    (job) =>
      FILTERS.every(({ key, of }) => [null, of(job)[0]].includes(query.get(key))) &&
      matches(search, `run ${job.id}`, job.model_name, job.dataset_name, String(job.optimizer.type)),
  );
  const canCompare = picked.length >= 2 && picked.length <= MAX_LINES;
  const clear = () => change({ search: null, model: null, dataset: null, status: null });
  return (
    <>
      <Group gap="xs">
        <SearchField
          label="Search runs"
          width={220}
          value={search}
          onChange={(text) => change({ search: text })}
        />
        {FILTERS.map(({ key, label, of }) => (
          <Select
            key={key}
            w={160}
            aria-label={label}
            placeholder={`Any ${label.toLowerCase()}`}
            searchable
            clearable
            data={[...new Map(jobs.map(of))].map(([value, label]) => ({ value, label }))}
            value={query.get(key)}
            onChange={(value) => change({ [key]: value })}
          />
        ))}
        <Text size="xs" c="dimmed" ml="auto">
          {canCompare ? `${picked.length} ticked` : `Tick 2 to ${MAX_LINES} runs`}
        </Text>
        <Button
          component={canCompare ? "a" : undefined}
          href={canCompare ? `#/compare/${picked.join(",")}` : undefined}
          disabled={!canCompare}
          leftSection={<IconChartLine size={14} />}
        >
          Compare
        </Button>
      </Group>
      <Trials sweep={sweep} count={jobs.length - listed.length} />
      <div className="card" hidden={listed.length === 0}>
        {shown.length > 0 ? (
          <RunsTable jobs={shown} picked={picked} onPick={(pick) => change({ pick })} />
        ) : (
          <Empty
            title="No run matches"
            actions={
              <Button variant="default" onClick={clear}>
                Clear the filters
              </Button>
            }
          >
            {`The filters hide ${counted(listed.length, "run")}.`}
          </Empty>
        )}
      </div>
    </>
  );
}

function Trials({ sweep, count }: { sweep: number | null; count: number }) {
  if (sweep === null && count === 0) return null;
  return (
    <Text size="xs" c="dimmed" className="facts">
      {sweep === null ? (
        <>
          Left out: {counted(count, "trial")} of <a href="#/searches">searches</a>.
        </>
      ) : (
        <>
          The trials of <a href={`#/searches/${sweep}`}>search {sweep}</a>.{" "}
          <a href="#/runs">Show the other runs</a>
        </>
      )}
    </Text>
  );
}

function Queue({ jobs }: { jobs: Job[] }) {
  const turn = ({ status }: Job) => ["running", "queued", "paused"].indexOf(status);
  const waiting = jobs.filter((job) => turn(job) >= 0).sort((a, b) => turn(a) - turn(b) || a.id - b.id);
  if (waiting.length === 0) return null;
  return (
    <Section title="Queue">
      <Stack gap={6} className="scrolls" mah={190}>
        {waiting.map((job) => (
          <Group
            key={job.id}
            role="group"
            aria-label={`Run ${job.id}`}
            gap="sm"
            wrap="nowrap"
            className="listing"
          >
            <Group w={76} flex="none">
              <StatusBadge job={job} />
            </Group>
            <Text component="a" href={`#/runs/${job.id}`} size="sm" w={300} truncate>
              <b className="lead">Run {job.id}</b> · {job.sweep_id !== null && `Search ${job.sweep_id} · `}
              {job.model_name}
            </Text>
            <Progress
              aria-label={`Progress of run ${job.id}`}
              flex={1}
              size="sm"
              value={100 * shareDone(job)}
              color={isActive(job) ? undefined : "var(--wire)"}
            />
            <Text size="xs" c="dimmed" w={210}>
              {formatCount(job.epoch)} of {counted(job.epochs, "epoch")}
              {job.status === "running" && !!job.seconds_left && `, ${formatDuration(job.seconds_left)} left`}
            </Text>
            <Group gap={6} w={186} justify="flex-end" wrap="nowrap">
              <RunControls job={job} />
            </Group>
          </Group>
        ))}
      </Stack>
    </Section>
  );
}
