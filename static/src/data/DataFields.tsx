import { Button, Group, MultiSelect, Select, Stack, Text } from "@mantine/core";
import { IconDatabase } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { Link } from "wouter";
import { datasetQuery } from "../api/queries";
import { Loaded } from "../shell/states";
import { useSetup } from "../training/setup";
import { columnNames, describeDataset } from "./describe";

/** The data part of the training form. */
export function DataFields() {
  const [{ datasetId }] = useSetup();
  if (datasetId !== null) return <ChosenData id={datasetId} />;
  return (
    <Button component={Link} href="/data" variant="light" size="sm" leftSection={<IconDatabase size={16} />}>
      Choose data
    </Button>
  );
}

function ChosenData({ id }: { id: number }) {
  const [{ target, exclude }, change] = useSetup();
  const query = useQuery(datasetQuery(id));
  const columns = columnNames(query.data);
  return (
    <Loaded query={query} what="the dataset">
      {(dataset) => (
        <>
          <Group className="card" gap="xs" py={6} px={10} wrap="nowrap">
            <Stack gap={0} flex={1} miw={0}>
              <Text size="sm" fw={500} truncate>
                {dataset.name}
              </Text>
              <Text size="xs" c="dimmed">
                {describeDataset(dataset)}
              </Text>
            </Stack>
            <Button component={Link} href="/data" variant="default" size="compact-sm" fz="xs">
              View or change
            </Button>
          </Group>
          <Select
            label="Target"
            description="The column that the model learns to predict."
            placeholder="Choose a column"
            searchable
            data={columns}
            value={target}
            onChange={(chosen) => change({ target: chosen })}
          />
          {columns.length > 2 && (
            <MultiSelect
              label="Leave out"
              placeholder={exclude.length > 0 ? undefined : "Every other column is an input"}
              searchable
              data={columns.filter((column) => column !== target)}
              value={exclude.filter((column) => column !== target)}
              onChange={(chosen) => change({ exclude: chosen })}
            />
          )}
        </>
      )}
    </Loaded>
  );
}
