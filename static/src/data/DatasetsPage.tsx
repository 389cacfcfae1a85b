import { Stack } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { datasetsQuery } from "../api/queries";
import type { Dataset } from "../api/types";
import { Samples } from "../home/starters";
import { navigate } from "../shell/address";
import { type Column, Listing, timeColumn } from "../shell/Listing";
import { Page } from "../shell/Page";
import { Empty, Loaded } from "../shell/states";
import { DatasetTools } from "./actions";
import { DataDrop } from "./DataDrop";
import { describeDataset } from "./describe";

const COLUMNS: Column<Dataset>[] = [
  {
    key: "name",
    title: "Dataset",
    className: "lead",
    value: ({ name }) => name,
    show: ({ id, name }) => <a href={`#/datasets/${id}`}>{name}</a>,
  },
  { key: "rows", title: "Holds", className: "quiet", value: ({ rows }) => rows, text: describeDataset },
  timeColumn("added", "Added", ({ created_at }) => created_at),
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
                <Listing
                  label="Datasets"
                  items={datasets}
                  columns={COLUMNS}
                  order="-added"
                  pageSize={20}
                  tools={(dataset) => <DatasetTools dataset={dataset} />}
                />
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
