import { Button } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { useAddressQuery } from "../shell/address";
import { formatCount, formatList } from "../shell/format";
import { type Column, Listing, timeColumn } from "../shell/Listing";
import { Page } from "../shell/Page";
import { Empty, Loaded } from "../shell/states";
import { StatusBadge } from "../training/status";
import { DeleteSweep } from "./controls";
import { allSweepsQuery, type Sweep } from "./queries";
import { endedCount, formatScore, plannedCount, scoreTitle } from "./ranking";
import { settingTitle } from "./space";

function titleOf({ id, name, model_name }: Sweep): string {
  return name === model_name ? `Search ${id}` : `Search ${id} · ${name}`;
}

const COLUMNS: Column<Sweep>[] = [
  {
    key: "id",
    title: "Search",
    className: "lead",
    value: titleOf,
    show: (sweep) => <a href={`#/searches/${sweep.id}`}>{titleOf(sweep)}</a>,
  },
  {
    key: "status",
    title: "Status",
    value: ({ status }) => status,
    show: (sweep) => <StatusBadge job={sweep} />,
  },
  {
    key: "model",
    title: "Model",
    value: ({ model_name }) => model_name,
    show: ({ model_id, model_name }) => <a href={`#/models/${model_id}`}>{model_name}</a>,
  },
  {
    key: "dataset",
    title: "Dataset",
    value: ({ dataset_name }) => dataset_name,
    show: (sweep) => <a href={`#/datasets/${sweep.dataset_id}`}>{sweep.dataset_name}</a>,
  },
  {
    key: "settings",
    title: "Settings",
    className: "quiet",
    value: ({ space }) => formatList(Object.keys(space).map(settingTitle), 3),
  },
  {
    key: "trials",
    title: "Trials",
    className: "number",
    value: endedCount,
    show: (sweep) => [...new Set([endedCount(sweep), plannedCount(sweep)])].map(formatCount).join(" of "),
  },
  {
    key: "score",
    title: "Best score",
    className: "number",
    value: ({ best_score }) => best_score ?? undefined,
    kind: (sweep) => (sweep.best_score === null ? undefined : scoreTitle(sweep)),
    show: (sweep) =>
      sweep.best_score !== null && (
        <>
          <span className="quiet">{scoreTitle(sweep)}</span> {formatScore(sweep, sweep.best_score)}
        </>
      ),
  },
  timeColumn("started", "Started", ({ created_at }) => created_at),
];

export function SweepsPage() {
  const [address] = useAddressQuery();
  const [model_id, dataset_id] = ["model", "dataset"].map((key) => Number(address.get(key)) || undefined);
  const query = useQuery(allSweepsQuery({ model_id, dataset_id }));
  const facts = (model_id || dataset_id) && (
    <>
      Of one {model_id ? "model" : "dataset"}. <a href="#/searches">Show all</a>
    </>
  );
  const onward = (
    <Button component="a" href={model_id ? `#/models/${model_id}/train` : "#/"}>
      {model_id ? "Set up a search" : "Open a model"}
    </Button>
  );
  return (
    <Page title="Searches" facts={facts}>
      <Loaded query={query} what="the searches">
        {(sweeps) =>
          sweeps.length === 0 ? (
            <div className="card">
              <Empty title="No searches yet" actions={onward}>
                A search trains a model many times with different settings, and finds the best. Choose “Search
                for better settings” in a model’s Train tab.
              </Empty>
            </div>
          ) : (
            <Listing
              label="Searches"
              items={sweeps}
              columns={COLUMNS}
              order="-id"
              tools={(sweep) => <DeleteSweep sweep={sweep} />}
            />
          )
        }
      </Loaded>
    </Page>
  );
}
