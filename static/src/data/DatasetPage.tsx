import { Button, Stack } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { datasetQuery } from "../api/queries";
import type { Dataset } from "../api/types";
import { navigate, useAddressQuery } from "../shell/address";
import { Opened, Page, PageTabs } from "../shell/Page";
import { Failure, Waiting } from "../shell/states";
import type { Task } from "../tasks/registry";
import { AddRows } from "../updating/AddRows";
import { GrownFrom, RetrainOnDataset } from "../updating/Retrain";
import { DatasetTools } from "./actions";
import { columnsOfType, listed } from "./columns";
import { describeDataset, evidentTarget } from "./describe";
import { Profile } from "./Profile";
import { Retype } from "./Retype";
import { Gallery, type RowFilter, RowFilters, Rows } from "./Rows";
import { SuggestionPanel } from "./SuggestionPanel";
import type { TargetChoice } from "./TargetFields";

export function DatasetPage({ id, tab }: { id: number; tab?: string }) {
  return (
    <Opened query={useQuery(datasetQuery(id))} what="dataset">
      {(dataset) => (
        <Page
          title={dataset.name}
          facts={
            dataset.status === "ready" && (
              <>
                {describeDataset(dataset)}
                {dataset.parent_id !== null && <GrownFrom parentId={dataset.parent_id} />}
              </>
            )
          }
          actions={
            <DatasetTools dataset={dataset} onDeleted={() => navigate("/datasets", { replace: true })} />
          }
        >
          {dataset.status === "ready" ? <Ready dataset={dataset} tab={tab} /> : <Unready dataset={dataset} />}
        </Page>
      )}
    </Opened>
  );
}

export function Unready({ dataset: { status, progress, error } }: { dataset: Dataset }) {
  if (status === "importing") {
    return (
      <Stack className="card" p={64}>
        <Waiting label="Reading the files" done={progress} />
      </Stack>
    );
  }
  return (
    <Failure title="The import failed" error={error ?? ""}>
      <Button component="a" href="#/datasets" variant="default">
        Upload it again
      </Button>
    </Failure>
  );
}

function Ready({ dataset, tab }: { dataset: Dataset; tab?: string }) {
  const [address, change] = useAddressQuery();
  const task = (address.get("task") ?? undefined) as Task | undefined;
  const chosen = address.getAll("target");
  const targets = chosen.length > 0 || task ? chosen : listed(evidentTarget(dataset));
  const choice: TargetChoice = { target: targets.length > 1 ? targets : targets[0], task };
  const filter: RowFilter = Object.fromEntries(
    ["split", "column", "value"].map((key) => [key, address.get(key) ?? undefined]),
  );
  const filtered = (view: ReactNode) => (
    <Stack gap="xs" className="browser">
      <RowFilters dataset={dataset} filter={filter} onChange={(changed) => change({ ...changed })} />
      {view}
    </Stack>
  );
  const shared = { dataset, filter };
  const filtering = JSON.stringify(filter);
  const gallery = {
    key: "gallery",
    label: "Gallery",
    view: filtered(<Gallery key={filtering} {...shared} />),
  };
  const tabs = [
    { key: "profile", label: "Profile", view: <Profile dataset={dataset} targets={targets} /> },
    {
      key: "rows",
      label: "Rows",
      view: filtered(
        <Rows
          key={filtering}
          {...shared}
          targets={targets}
          onTarget={(target) => change({ target, task: null })}
        />,
      ),
    },
    ...(columnsOfType(dataset, "image", "audio").length > 0 ? [gallery] : []),
    { key: "import", label: "Import and types", view: <Retype dataset={dataset} /> },
    { key: "add", label: "Add rows", view: <AddRows dataset={dataset} /> },
  ];
  return (
    <div className="beside">
      <PageTabs base={`/datasets/${dataset.id}`} tab={tab} tabs={tabs} />
      <Stack gap="sm">
        {dataset.parent_id !== null && <RetrainOnDataset dataset={dataset} />}
        <SuggestionPanel
          dataset={dataset}
          choice={choice}
          onChoose={({ target, task }) => change({ target, task })}
        />
      </Stack>
    </div>
  );
}
