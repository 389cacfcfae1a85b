import { Anchor, Box, Group } from "@mantine/core";
import { modals } from "@mantine/modals";
import { useQuery } from "@tanstack/react-query";
import { api, reply } from "../api/client";
import {
  checkpointsQuery,
  followedJobQuery,
  jobsQuery,
  modelQuery,
  modelsQuery,
  queryClient,
  refresh,
} from "../api/queries";
import { isActive, type ModelBrief } from "../api/types";
import { toneOf } from "../editor/report";
import { evaluationsQuery } from "../evaluations/queries";
import { DeleteButton } from "../shell/DeleteButton";
import { counted, formatList, titleOf } from "../shell/format";
import { type Column, Listing, timeColumn } from "../shell/Listing";
import { Empty, Loaded } from "../shell/states";
import { sweepsQuery } from "../sweeps/queries";
import { formatMetric, headlineOf, metricTitle } from "../training/metrics";
import { lostForecast, StatusBadge } from "../training/status";

/** Describes a model's network. The stored report has no data bound, so waiting for data is no fault. */
function Network({ id, layers }: ModelBrief) {
  const isFaulty = useQuery(modelQuery(id)).data?.report.problems.some(
    (problem) => toneOf(problem) === "error",
  );
  return `${counted(layers, "layer")}${isFaulty ? ", unfinished" : ""}`;
}

/** Shows a model's latest run. Only the runs in view are read, since there may be thousands. */
function LatestRun({ id }: { id: number }) {
  const run = useQuery(followedJobQuery(id)).data;
  const score = run && headlineOf(run.best_metrics, undefined, "validation", run.monitor);
  return (
    <Group gap={8} wrap="nowrap">
      <a href={`#/runs/${id}`}>Run {id}</a>
      {run && (run.status !== "succeeded" || lostForecast(run)) && <StatusBadge job={run} />}
      {score && (
        <span title="On validation rows">
          <span className="quiet">{metricTitle(score.name)}</span> {formatMetric(score.name, score.value)}
        </span>
      )}
    </Group>
  );
}

const COLUMNS: Column<ModelBrief>[] = [
  {
    key: "name",
    title: "Model",
    className: "lead",
    value: ({ name }) => name,
    show: ({ id, name }) => <a href={`#/models/${id}`}>{name}</a>,
  },
  {
    key: "layers",
    title: "Network",
    className: "quiet",
    value: ({ layers }) => layers,
    show: (model) => <Network {...model} />,
  },
  {
    key: "run",
    title: "Latest run",
    value: ({ job_id, job_status }) => (job_status ? `Run ${job_id} ${titleOf(job_status)}` : undefined),
    show: ({ job_id }) =>
      job_id === null ? <span className="quiet">Not trained</span> : <LatestRun id={job_id} />,
  },
  timeColumn("edited", "Edited", ({ updated_at }) => updated_at),
];

export function ModelList() {
  const query = useQuery(modelsQuery);
  const heading = (
    <Box component="h2" className="eyebrow" flex={1}>
      Your models
    </Box>
  );
  return (
    <Loaded query={query} what="your models">
      {(models) =>
        models.length === 0 ? (
          <div className="card">
            <Empty title="No models yet">
              Drop your data and Layersmith proposes one. Or try a sample, which trains within a minute.
            </Empty>
          </div>
        ) : (
          <Listing
            label="Models"
            heading={heading}
            items={models}
            columns={COLUMNS}
            order="-edited"
            pageSize={8}
            tools={(model) => <DeleteModel model={model} />}
          />
        )
      }
    </Loaded>
  );
}

async function findActiveRun(model_id: number) {
  const run = (await queryClient.fetchQuery(jobsQuery(model_id))).findLast(isActive);
  if (!run) return null;
  return (
    <>
      <Anchor inherit underline="always" href={`#/runs/${run.id}`} onClick={() => modals.closeAll()}>
        Run {run.id}
      </Anchor>{" "}
      of this model is {run.status}. Let it finish, or cancel it.
    </>
  );
}

function DeleteModel({ model: { id, name, job_id } }: { model: ModelBrief }) {
  async function remove() {
    await reply(
      api.DELETE("/api/models/{model_id}", { params: { path: { model_id: id }, query: { cascade: true } } }),
    );
    queryClient.removeQueries({ queryKey: ["checkpoints"], type: "inactive" });
    queryClient.removeQueries({ queryKey: ["jobs"], type: "inactive" });
    // Its line is still in view, and would ask for it again.
    await queryClient.invalidateQueries(modelsQuery);
    queryClient.removeQueries(modelQuery(id));
    if (job_id !== null) queryClient.removeQueries(followedJobQuery(job_id));
    await refresh("jobs");
  }
  return (
    <DeleteButton
      what={`“${name}”`}
      consequence={<DeletionConsequence id={id} />}
      findObstacle={() => findActiveRun(id)}
      path={`/models/${id}?cascade=true`}
      remove={remove}
    />
  );
}

/** Says what deleting a model would lose. Named weights are what a person would miss, so it names them. */
function DeletionConsequence({ id: model_id }: { id: number }) {
  const runs = useQuery(jobsQuery(model_id)).data?.length;
  const all = useQuery(checkpointsQuery({ model_id, limit: 0 })).data?.total;
  const names = useQuery(
    checkpointsQuery({ model_id, unnamed_trials: false, limit: 1000 }),
  ).data?.items.flatMap(({ name, names }) =>
    names.map((each) => (each === name ? `“${each}”` : `an earlier “${each}”`)),
  );
  const evaluations = useQuery(evaluationsQuery({ model_id, limit: 0 })).data?.total ?? 0;
  const searches = useQuery(sweepsQuery({ model_id, limit: 0 })).data?.total ?? 0;
  if (runs === undefined || all === undefined || !names)
    return "Its history, runs and checkpoints go with it.";
  const going = [
    "Its history",
    searches > 0 && counted(searches, "search", "searches"),
    runs > 0 && counted(runs, "run"),
    evaluations > 0 && counted(evaluations, "evaluation"),
    all > 0 && counted(all, "checkpoint"),
  ].filter((part) => part !== false);
  const named = names.length > 0 ? `, including ${formatList(names)}` : "";
  return `${formatList(going)} will go with it${named}. This cannot be undone.`;
}
