import { Box, Button, Center, Group, Loader, Modal, NavLink, Stack, Text } from "@mantine/core";
import { useMutation, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { useLocation } from "wouter";
import { datasetsQuery, samplesQuery } from "../api/queries";
import type { Dataset } from "../api/types";
import { notifyFailure } from "../shell/dialogs";
import { counted } from "../shell/format";
import { Empty, Loaded } from "../shell/states";
import { dataChoice, useSetup } from "../training/setup";
import { DataDrop } from "./DataDrop";
import { DatasetView } from "./DatasetView";
import { evidentTarget } from "./describe";
import { addSample } from "./samples";

type Pick = (dataset: Dataset, target?: string) => void;

/** Chooses a model's dataset and target, with the rows in view. */
export function DataDialog() {
  const [setup, change] = useSetup();
  const [, navigate] = useLocation();
  const [choice, setChoice] = useState(setup);
  const { datasetId, target, exclude } = choice;
  const close = () => navigate("/train");
  const pick: Pick = (dataset, given) =>
    setChoice({ ...setup, ...dataChoice(dataset, given ?? evidentTarget(dataset)) });
  function accept() {
    change(datasetId === setup.datasetId ? { target } : { datasetId, target, exclude });
    close();
  }
  return (
    <Modal opened onClose={close} title="Choose data" size={1120}>
      <div className="data-dialog">
        <Sources chosen={datasetId} onPick={pick} />
        {datasetId === null ? (
          <Center className="card">
            <Empty title="No data chosen">Drop your own files, or try a sample. Its rows appear here.</Empty>
          </Center>
        ) : (
          <DatasetView
            key={datasetId}
            id={datasetId}
            target={target}
            onTarget={(chosen) => setChoice({ ...choice, target: chosen })}
          />
        )}
      </div>
      <Group justify="flex-end" gap="xs" mt="sm">
        {datasetId !== null && target === null && (
          <Text size="xs" c="dimmed">
            Choose the column to predict, or click its heading.
          </Text>
        )}
        <Button variant="default" onClick={close}>
          Cancel
        </Button>
        <Button disabled={target === null} onClick={accept}>
          Use this data
        </Button>
      </Group>
    </Modal>
  );
}

function Sources({ chosen, onPick }: { chosen: number | null; onPick: Pick }) {
  const datasets = useQuery(datasetsQuery());
  const samples = useQuery(samplesQuery);
  const adding = useMutation({
    mutationFn: addSample,
    onSuccess: (dataset, sample) => onPick(dataset, sample.target),
    onError: notifyFailure("The sample could not be added"),
  });
  return (
    <Stack gap={2} className="scrolls">
      <DataDrop onUploaded={(dataset) => onPick(dataset)} />
      <Loaded query={datasets} what="the datasets">
        {({ items }) =>
          items.length > 0 && (
            <>
              <Heading>Your datasets</Heading>
              {items.map((dataset) => (
                <NavLink
                  key={dataset.id}
                  component="button"
                  noWrap
                  label={dataset.name}
                  description={counted(dataset.rows, "row")}
                  active={dataset.id === chosen}
                  onClick={() => onPick(dataset)}
                />
              ))}
            </>
          )
        }
      </Loaded>
      <Heading>Samples</Heading>
      <Loaded query={samples} what="the samples">
        {(items) =>
          items.map((sample) => (
            <NavLink
              key={sample.name}
              component="button"
              label={sample.title}
              description={sample.description}
              disabled={adding.isPending}
              rightSection={adding.isPending && adding.variables === sample && <Loader size="xs" />}
              onClick={() => adding.mutate(sample)}
            />
          ))
        }
      </Loaded>
    </Stack>
  );
}

function Heading({ children }: { children: string }) {
  return (
    <Box component="h3" className="eyebrow" mt="sm" mb={2} px={8}>
      {children}
    </Box>
  );
}
