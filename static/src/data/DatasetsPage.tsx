import { Stack } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { datasetsQuery } from "../api/queries";
import type { Dataset } from "../api/types";
import { Samples } from "../home/starters";
import { navigate, useAddressQuery } from "../shell/address";
import { formatTime } from "../shell/format";
import { type Column, Listing } from "../shell/Listing";
import { Page } from "../shell/Page";
import { Pager, usePaging } from "../shell/paging";
import { matches, SearchField } from "../shell/SearchField";
import { Empty, Loaded } from "../shell/states";
import { DatasetTools } from "./actions";
import { DataDrop } from "./DataDrop";
import { describeDataset } from "./describe";

const COLUMNS: Column<Dataset>[] = [
  { title: "Dataset", className: "lead", show: ({ id, name }) => <a href={`#/datasets/${id}`}>{name}</a> },
  { title: "Holds", className: "quiet", show: describeDataset },
  { title: "Added", className: "number quiet", show: ({ created_at }) => formatTime(created_at) },
];

export function DatasetsPage() {
  const query = useQuery(datasetsQuery);
  return (
    <Page title="Datasets">
      <div className="beside">
        <Stack gap="sm">
          <DataDrop onUploaded={({ id }) => navigate(`/datasets/${id}`)} />
          <Loaded query={query} what="your datasets">
            {(datasets) =>
              datasets.length > 0 ? (
                <Datasets datasets={datasets} />
              ) : (
                <div className="card">
                  <Empty title="No datasets yet">
                    Drop a file as you saved it, or add a sample. Files dropped together make one dataset.
                  </Empty>
                </div>
              )
            }
          </Loaded>
        </Stack>
        <Stack gap={6}>
          <h2 className="eyebrow">Add a sample</h2>
          <Samples
            onAdded={({ id }, { target }) => navigate(`/datasets/${id}?${new URLSearchParams({ target })}`)}
          />
        </Stack>
      </div>
    </Page>
  );
}

function Datasets({ datasets }: { datasets: Dataset[] }) {
  const [address, change] = useAddressQuery();
  const search = address.get("search") ?? "";
  const paging = usePaging(20);
  const found = datasets.filter(({ name }) => matches(search, name));
  return (
    <>
      <SearchField label="Search datasets" value={search} onChange={(text) => change({ search: text })} />
      <div className="card">
        {found.length > 0 ? (
          <Listing
            label="Datasets"
            items={paging.cut(found)}
            columns={COLUMNS}
            tools={(dataset) => <DatasetTools dataset={dataset} />}
          />
        ) : (
          <Empty title="No dataset matches">Try a part of its name.</Empty>
        )}
        <Pager paging={paging} total={found.length} />
      </div>
    </>
  );
}
