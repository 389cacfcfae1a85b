import { Box, Button, Center, Group, Modal, NavLink, Select, Stack, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { useLocation } from "wouter";
import { datasetQuery, datasetsQuery } from "../api/queries";
import type { Dataset } from "../api/types";
import { Samples } from "../home/starters";
import { counted } from "../shell/format";
import { Warnings } from "../shell/Message";
import { matches, SearchField } from "../shell/SearchField";
import { Empty, Loaded } from "../shell/states";
import { retargeted } from "../training/form/DataFields";
import { dataChoice, useSetup } from "../training/setup";
import { listed } from "./columns";
import { DataDrop } from "./DataDrop";
import { Unready } from "./DatasetPage";
import { columnNames, describeDataset, evidentTarget } from "./describe";
import { Rows } from "./Rows";
import { COLUMN_PICKER } from "./TargetFields";

const MAX_LISTED = 30;

type Pick = (dataset: Dataset, target?: string) => void;

/** Chooses a model's dataset and target, with the rows in view. */
export function DataDialog() {
  const [{ data }, change] = useSetup();
  const [, navigate] = useLocation();
  const bound = { id: data?.dataset_id, target: listed(data?.target)[0] ?? null };
  const [{ id, target }, setChoice] = useState(bound);
  const query = useQuery({ ...datasetQuery(id ?? 0), enabled: id !== undefined });
  const close = () => navigate("/train");
  const pick: Pick = (dataset, given) =>
    setChoice(dataset.id === bound.id ? bound : { id: dataset.id, target: given ?? evidentTarget(dataset) });
  function accept(dataset: Dataset) {
    const fresh = dataChoice(dataset, target);
    if (!data || id !== bound.id) change(fresh);
    else if (target !== bound.target)
      change({
        ...fresh,
        data: retargeted({ ...data, target, task: undefined, positive: undefined, targets: undefined }),
      });
    close();
  }
  return (
    <Modal opened onClose={close} title="Choose data" size={1120}>
      <div className="data-dialog">
        <Sources chosen={id} onPick={pick} />
        {id === undefined ? (
          <Center className="card">
            <Empty title="No data chosen">Drop your own files, or try a sample. Its rows appear here.</Empty>
          </Center>
        ) : (
          <Stack gap="xs" mih={0} miw={0}>
            <Loaded query={query} what="the dataset">
              {(dataset) => (
                <Chosen
                  key={id}
                  dataset={dataset}
                  target={target}
                  onTarget={(target) => setChoice({ id, target })}
                />
              )}
            </Loaded>
          </Stack>
        )}
      </div>
      <Group justify="flex-end" gap="xs" mt="sm">
        {id !== undefined && target === null && (
          <Text size="xs" c="dimmed">
            Choose the column to predict, or click its heading.
          </Text>
        )}
        <Button variant="default" onClick={close}>
          Cancel
        </Button>
        <Button disabled={query.data?.status !== "ready"} onClick={() => query.data && accept(query.data)}>
          Use this data
        </Button>
      </Group>
    </Modal>
  );
}

function Chosen({
  dataset,
  target,
  onTarget,
}: {
  dataset: Dataset;
  target: string | null;
  onTarget: (column: string | null) => void;
}) {
  if (dataset.status !== "ready") return <Unready dataset={dataset} />;
  return (
    <>
      <Group align="flex-end" gap="xs" wrap="nowrap">
        <Stack gap={0} flex={1} miw={0}>
          <Text component="h3" size="lg" fw={600} truncate>
            {dataset.name}
          </Text>
          <Text size="xs" c="dimmed" className="facts">
            {describeDataset(dataset)} · <a href={`#/datasets/${dataset.id}`}>Profile</a>
          </Text>
        </Stack>
        <Select
          {...COLUMN_PICKER}
          label="Target"
          placeholder="The column to predict"
          data={columnNames(dataset)}
          value={target}
          onChange={onTarget}
        />
      </Group>
      <Warnings texts={dataset.warnings} />
      <Rows dataset={dataset} targets={listed(target)} onTarget={onTarget} />
    </>
  );
}

function Sources({ chosen, onPick }: { chosen: number | undefined; onPick: Pick }) {
  const query = useQuery(datasetsQuery);
  const [search, setSearch] = useState("");
  return (
    <Stack gap={4} className="scrolls choices" pr={4}>
      <DataDrop onUploaded={(dataset) => onPick(dataset)} />
      <Loaded query={query} what="the datasets">
        {(datasets) => {
          const found = datasets.filter(({ name }) => matches(search, name));
          return (
            <>
              {datasets.length > 0 && <Heading>Your datasets</Heading>}
              {datasets.length > 5 && (
                <SearchField label="Search datasets" width="100%" value={search} onChange={setSearch} />
              )}
              {found.slice(0, MAX_LISTED).map((dataset) => (
                <NavLink
                  key={dataset.id}
                  component="button"
                  noWrap
                  label={dataset.name}
                  description={describeDataset(dataset)}
                  active={dataset.id === chosen}
                  onClick={() => onPick(dataset)}
                />
              ))}
              {found.length > MAX_LISTED && (
                <Text
                  size="xs"
                  c="dimmed"
                  px={8}
                >{`Search to reach ${counted(found.length - MAX_LISTED, "older one")}.`}</Text>
              )}
            </>
          );
        }}
      </Loaded>
      <Heading>Samples</Heading>
      <Samples onAdded={(dataset, { target }) => onPick(dataset, target)} />
    </Stack>
  );
}

function Heading({ children }: { children: string }) {
  return (
    <Box component="h3" className="eyebrow" mt="sm" px={8}>
      {children}
    </Box>
  );
}
