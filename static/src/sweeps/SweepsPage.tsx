import { Button } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { useAddressQuery } from "../shell/address";
import { formatCount, formatList, formatTime } from "../shell/format";
import { type Column, Listing } from "../shell/Listing";
import { Page } from "../shell/Page";
import { Pager, usePaging } from "../shell/paging";
import { Empty, Loaded } from "../shell/states";
import { StatusBadge } from "../training/status";
import { DeleteSweep } from "./controls";
import { type Sweep, sweepsQuery } from "./queries";
import { settingTitle } from "./space";
import { endedCount, formatScore, plannedCount, scoreTitle } from "./standing";

const COLUMNS: Column<Sweep>[] = [
  {
    title: "Search",
    className: "lead",
    show: ({ id, name, model_name }) => (
      <a href={`#/searches/${id}`}>
        Search {id}
        {name !== model_name && ` · ${name}`}
      </a>
    ),
  },
  { title: "Status", show: (sweep) => <StatusBadge job={sweep} /> },
  { title: "Model", show: ({ model_id, model_name }) => <a href={`#/models/${model_id}`}>{model_name}</a> },
  { title: "Dataset", show: (sweep) => <a href={`#/datasets/${sweep.dataset_id}`}>{sweep.dataset_name}</a> },
  {
    title: "Settings",
    className: "quiet",
    show: ({ space }) => formatList(Object.keys(space).map(settingTitle), 3),
  },
  {
    title: "Trials",
    className: "number",
    show: (sweep) => [...new Set([endedCount(sweep), plannedCount(sweep)])].map(formatCount).join(" of "),
  },
  {
    title: "Best score",
    className: "number",
    show: (sweep) =>
      sweep.best_score !== null && (
        <>
          <span className="quiet">{scoreTitle(sweep)}</span> {formatScore(sweep, sweep.best_score)}
        </>
      ),
  },
  { title: "Started", className: "number quiet", show: ({ created_at }) => formatTime(created_at) },
];

export function SweepsPage() {
  const [address] = useAddressQuery();
  const [model_id, dataset_id] = ["model", "dataset"].map((key) => Number(address.get(key)) || undefined);
  const paging = usePaging(25);
  const query = useQuery(sweepsQuery({ model_id, dataset_id, ...paging.range }));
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
      <div className="card scrolls">
        <Loaded query={query} what="the searches">
          {({ items, total }) =>
            total === 0 ? (
              <Empty title="No searches yet" actions={onward}>
                A search trains a model many times with different settings, and finds the best. Choose “Search
                for better settings” in a model’s Train tab.
              </Empty>
            ) : (
              <>
                <Listing
                  label="Searches"
                  items={items}
                  columns={COLUMNS}
                  tools={(sweep) => <DeleteSweep sweep={sweep} />}
                />
                <Pager paging={paging} total={total} />
              </>
            )
          }
        </Loaded>
      </div>
    </Page>
  );
}
