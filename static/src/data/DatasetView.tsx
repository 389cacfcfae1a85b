import "./data.css";

import { Center, Group, Loader, Select, Stack, Table, Text, UnstyledButton } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { datasetQuery, rowsQuery } from "../api/queries";
import type { Dataset } from "../api/types";
import { Warnings } from "../shell/Message";
import { Pager, usePaging } from "../shell/paging";
import { Failure, Loaded } from "../shell/states";
import { Cell } from "./Cell";
import { columnNames, describeColumn, describeDataset } from "./describe";

const ROWS_A_PAGE = 50;

interface Targeting {
  target: string | null;
  onTarget: (column: string) => void;
}

/** A dataset's rows, and the choice of its target. `children` stand beside that choice. */
export function DatasetView({
  id,
  children,
  ...targeting
}: Targeting & { id: number; children?: ReactNode }) {
  const query = useQuery(datasetQuery(id));
  return (
    <Stack gap="xs" mih={0} miw={0} h="100%">
      <Loaded query={query} what="the dataset">
        {(dataset) => (
          <>
            <Group align="flex-end" gap="xs" wrap="nowrap">
              <Stack gap={0} flex={1} miw={0}>
                <Text component="h2" size="lg" fw={600} truncate>
                  {dataset.name}
                </Text>
                <Text size="xs" c="dimmed">
                  {describeDataset(dataset)}
                </Text>
              </Stack>
              <Select
                label="Column to predict"
                placeholder="Choose a column"
                searchable
                data={columnNames(dataset)}
                value={targeting.target}
                onChange={(column) => column !== null && targeting.onTarget(column)}
              />
              {children}
            </Group>
            <Warnings texts={dataset.warnings} />
            {dataset.status === "ready" && <Rows dataset={dataset} {...targeting} />}
            {dataset.status === "failed" && (
              <Failure title="The import failed" error="Mend the file, then upload it again." />
            )}
            {dataset.status === "importing" && (
              <Center flex={1}>
                <Loader aria-label="Importing" />
              </Center>
            )}
          </>
        )}
      </Loaded>
    </Stack>
  );
}

function Rows({ dataset, target, onTarget }: Targeting & { dataset: Dataset }) {
  const paging = usePaging(ROWS_A_PAGE);
  const query = useQuery(rowsQuery(dataset.id, paging.range));
  const marks = ({ name, type }: Dataset["columns"][number]) => ({
    "data-type": type,
    "data-target": name === target || undefined,
  });
  return (
    <Stack className="card" gap={0} flex={1} mih={0}>
      <Loaded query={query} what="the rows">
        {({ items }) => (
          <div className="scrolls rows">
            <Table
              stickyHeader
              fz="xs"
              verticalSpacing={4}
              horizontalSpacing="sm"
              className="figures"
              aria-label="Rows"
            >
              <Table.Thead>
                <Table.Tr>
                  {dataset.columns.map((column) => (
                    <Table.Th key={column.name} {...marks(column)}>
                      <UnstyledButton
                        onClick={() => onTarget(column.name)}
                        aria-pressed={column.name === target}
                      >
                        <b>{column.name}</b>
                        {describeColumn(column)}
                      </UnstyledButton>
                    </Table.Th>
                  ))}
                </Table.Tr>
              </Table.Thead>
              <Table.Tbody>
                {[...items.entries()].map(([number, row]) => (
                  <Table.Tr key={number}>
                    {dataset.columns.map((column) => (
                      <Table.Td key={column.name} {...marks(column)}>
                        <Cell value={row[column.name]} />
                      </Table.Td>
                    ))}
                  </Table.Tr>
                ))}
              </Table.Tbody>
            </Table>
          </div>
        )}
      </Loaded>
      <Pager paging={paging} total={dataset.rows} />
    </Stack>
  );
}
