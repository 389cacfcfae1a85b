/** Offers what can be done to a dataset, wherever it is listed. */

import { ActionIcon, Anchor, Tooltip } from "@mantine/core";
import { modals } from "@mantine/modals";
import { IconPencil } from "@tabler/icons-react";
import { api, reply } from "../api/client";
import { datasetJobsQuery, datasetQuery, queryClient, refresh } from "../api/queries";
import type { Dataset } from "../api/types";
import { evaluationsQuery } from "../evaluations/queries";
import { DeleteButton } from "../shell/DeleteButton";
import { counted } from "../shell/format";
import { askForName } from "../shell/NameDialog";
import { sweepsQuery } from "../sweeps/queries";
import { deleteDataset } from "./importing";

async function findUsers(dataset_id: number) {
  const runs = (await queryClient.fetchQuery(datasetJobsQuery(dataset_id))).length;
  const evaluations = (await queryClient.fetchQuery(evaluationsQuery({ dataset_id, limit: 0 }))).total;
  const searches = (await queryClient.fetchQuery(sweepsQuery({ dataset_id, limit: 0 }))).total;
  const users = [
    [searches, "search", "searches"],
    [runs, "run", "runs"],
    [evaluations, "evaluation", "evaluations"],
  ] as const;
  const [count, noun, plural] = users.find(([count]) => count > 0) ?? users[0];
  if (count === 0) return null;
  return (
    <>
      It is needed by{" "}
      <Anchor
        inherit
        underline="always"
        href={`#/${plural}?dataset=${dataset_id}`}
        onClick={() => modals.closeAll()}
      >
        {counted(count, noun, plural)}
      </Anchor>
      , which must be deleted first.
    </>
  );
}

export function DatasetTools({
  dataset: { id, name },
  onDeleted,
}: {
  dataset: Dataset;
  onDeleted?: () => void;
}) {
  const path = `/datasets/${id}`;
  const ask = () =>
    askForName("Rename this dataset", {
      label: "Dataset name",
      name,
      path,
      async rename(wanted) {
        await reply(
          api.PATCH("/api/datasets/{dataset_id}", {
            params: { path: { dataset_id: id } },
            body: { name: wanted ?? "" },
          }),
        );
        await refresh("datasets", "jobs");
      },
    });
  async function remove() {
    await deleteDataset(id);
    onDeleted?.();
    queryClient.removeQueries(datasetQuery(id));
    await refresh("datasets");
  }
  return (
    <>
      <Tooltip label="Rename">
        <ActionIcon aria-label={`Rename “${name}”`} onClick={ask}>
          <IconPencil size={15} />
        </ActionIcon>
      </Tooltip>
      <DeleteButton
        what={`“${name}”`}
        consequence="Layersmith’s copy of the rows is removed. Your own files are not touched."
        findObstacle={() => findUsers(id)}
        path={path}
        remove={remove}
      />
    </>
  );
}
