import { Anchor, Group, Stack, Text } from "@mantine/core";
import { IconPhoto, IconTable } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { recentDatasetsQuery } from "../api/queries";
import { columnsOfType } from "../data/columns";
import { describeDataset } from "../data/describe";
import { counted } from "../shell/format";

const MAX_SHOWN = 3;

export function RecentDatasets() {
  const { items, total } = useQuery(recentDatasetsQuery(MAX_SHOWN)).data ?? { items: [], total: 0 };
  if (total === 0) return null;
  return (
    <Stack component="section" aria-label="Recent datasets" className="card recent-datasets" gap={0}>
      {items.map((dataset) => {
        const Icon = columnsOfType(dataset, "image").length > 0 ? IconPhoto : IconTable;
        return (
          <Group
            key={dataset.id}
            renderRoot={(props) => <a {...props} href={`#/datasets/${dataset.id}`} />}
            gap={8}
            wrap="nowrap"
          >
            <Icon size={15} />
            <Text span size="sm" fw={500} truncate flex="1 1 auto">
              {dataset.name}
            </Text>
            <Text span size="xs" c="dimmed" truncate flex="0 4 auto" className="figures">
              {describeDataset(dataset)}
            </Text>
          </Group>
        );
      })}
      {total > MAX_SHOWN && (
        <Anchor href="#/datasets" size="xs" px={12} py={4} mt="auto">
          All {counted(total, "dataset")}
        </Anchor>
      )}
    </Stack>
  );
}
