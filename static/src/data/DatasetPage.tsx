import { Box, Button, Menu, Text } from "@mantine/core";
import { IconChevronDown } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { datasetQuery, templatesQuery } from "../api/queries";
import { BLANK, useNewModel } from "../home/newModel";
import { DeadEnd, Frame, Opening } from "../shell/Frame";
import { DatasetView } from "./DatasetView";
import { evidentTarget } from "./describe";

export function DatasetPage({ id }: { id: number }) {
  const { data: dataset, error, refetch } = useQuery(datasetQuery(id));
  const templates = useQuery(templatesQuery).data ?? [];
  const [chosen, setChosen] = useState<string | null>(null);
  const creation = useNewModel();
  if (error) {
    return (
      <DeadEnd title="This dataset cannot be opened" retry={refetch}>
        {error.message}
      </DeadEnd>
    );
  }
  if (!dataset) return <Opening />;
  const target = chosen ?? evidentTarget(dataset);
  return (
    <Frame
      title={dataset.name}
      bar={
        <Text size="sm" fw={500} px={6}>
          Dataset
        </Text>
      }
    >
      <Box component="main" className="sunken" p="lg">
        <DatasetView id={id} target={target} onTarget={setChosen}>
          <Menu width={300}>
            <Menu.Target>
              <Button
                disabled={target === null}
                loading={creation.isPending}
                rightSection={<IconChevronDown size={14} />}
              >
                New model for this data
              </Button>
            </Menu.Target>
            <Menu.Dropdown mah="calc(100dvh - 140px)" style={{ overflowY: "auto" }}>
              {[...templates, BLANK].map(({ name, title, description, graph }) => (
                <Menu.Item
                  key={name}
                  onClick={() =>
                    creation.mutate({ name: `${dataset.name} model`, graph, data: { dataset, target } })
                  }
                >
                  <Text size="sm" fw={500}>
                    {title}
                  </Text>
                  <Text size="xs" c="dimmed">
                    {description}
                  </Text>
                </Menu.Item>
              ))}
            </Menu.Dropdown>
          </Menu>
        </DatasetView>
      </Box>
    </Frame>
  );
}
