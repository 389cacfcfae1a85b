import { Anchor } from "@mantine/core";
import { modals } from "@mantine/modals";
import { useQuery } from "@tanstack/react-query";
import { api, reply } from "../api/client";
import { checkpointsQuery, jobsQuery, modelsQuery, queryClient, refresh } from "../api/queries";
import { isActive, type Model } from "../api/types";
import { isGraph } from "../document/graph";
import { toneOf } from "../editor/report";
import { evaluationsQuery } from "../evaluations/queries";
import { DeleteButton } from "../shell/DeleteButton";
import { counted, formatList, formatTime } from "../shell/format";
import { type Column, Listing } from "../shell/Listing";
import { Pager, usePaging } from "../shell/paging";
import { Empty, Loaded } from "../shell/states";
import { sweepsQuery } from "../sweeps/queries";

/** The stored report has no data bound: waiting for data is no fault, and its parameter count is not shown. */
function describeModel({ graph, report }: Model): string {
  const layers = counted(isGraph(graph) ? graph.layers.length : report.layers.length, "layer");
  return report.problems.some((problem) => toneOf(problem) === "error") ? `${layers}, unfinished` : layers;
}

const COLUMNS: Column<Model>[] = [
  { title: "Model", className: "lead", show: ({ id, name }) => <a href={`#/models/${id}`}>{name}</a> },
  { title: "Network", className: "quiet", show: describeModel },
  { title: "Edited", className: "number quiet", show: ({ updated_at }) => formatTime(updated_at) },
];

export function ModelList() {
  const paging = usePaging(8);
  const query = useQuery(modelsQuery(paging.range));
  return (
    <Loaded query={query} what="your models">
      {({ items, total }) => (
        <div className="card">
          {total === 0 ? (
            <Empty title="No models yet">
              Drop your data and Layersmith proposes one. Or try a sample, which trains within a minute.
            </Empty>
          ) : (
            <Listing
              label="Models"
              items={items}
              columns={COLUMNS}
              tools={(model) => <DeleteModel model={model} />}
            />
          )}
          <Pager paging={paging} total={total} />
        </div>
      )}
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

function DeleteModel({ model: { id, name } }: { model: Model }) {
  async function remove() {
    await reply(
      api.DELETE("/api/models/{model_id}", { params: { path: { model_id: id }, query: { cascade: true } } }),
    );
    queryClient.removeQueries({ queryKey: ["checkpoints"], type: "inactive" });
    queryClient.removeQueries({ queryKey: ["jobs"], type: "inactive" });
    await refresh("models");
  }
  return (
    <DeleteButton
      what={`“${name}”`}
      consequence={<ModelLoss id={id} />}
      findObstacle={() => findActiveRun(id)}
      path={`/models/${id}?cascade=true`}
      remove={remove}
    />
  );
}

/** Named weights are what a person would miss, so the question names them. */
function ModelLoss({ id: model_id }: { id: number }) {
  const runs = useQuery(jobsQuery(model_id)).data?.length;
  const all = useQuery(checkpointsQuery({ model_id, limit: 0 })).data?.total;
  const names = useQuery(checkpointsQuery({ model_id, named: true, limit: 1000 })).data?.items.map(
    ({ name }) => `“${name}”`,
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
