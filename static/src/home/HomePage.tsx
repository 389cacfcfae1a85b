import "./home.css";

import { Button, FileButton, Group, Stack, Title } from "@mantine/core";
import { IconFileImport, IconPlus } from "@tabler/icons-react";
import { useMutation } from "@tanstack/react-query";
import { useRef } from "react";
import { navigate } from "wouter/use-hash-location";
import { upload } from "../api/upload";
import { DataDrop } from "../data/DataDrop";
import { notifyFailure } from "../shell/dialogs";
import { Frame } from "../shell/Frame";
import { DatasetList, ModelList } from "./lists";
import { BLANK, useNewModel } from "./newModel";
import { Samples, Templates } from "./starters";

export function HomePage() {
  const creation = useNewModel();
  return (
    <Frame>
      <main className="scrolls sunken">
        <div className="home">
          <Stack gap="sm">
            <Group gap="xs">
              <Title order={1} size="h4" flex={1}>
                Models
              </Title>
              <ImportButton />
              <Button
                leftSection={<IconPlus size={14} />}
                loading={creation.isPending}
                onClick={() => creation.mutate({ name: "Untitled model", graph: BLANK.graph })}
              >
                New model
              </Button>
            </Group>
            <ModelList />
            <Title order={2} size="h4" mt="lg">
              Datasets
            </Title>
            <DataDrop onUploaded={({ id }) => navigate(`/datasets/${id}`)} />
            <DatasetList />
          </Stack>
          <Stack gap="xs">
            <h2 className="eyebrow">Try a sample</h2>
            <Samples />
            <h2 className="eyebrow">Start from a template</h2>
            <Templates />
          </Stack>
        </div>
      </main>
    </Frame>
  );
}

function ImportButton() {
  const forgetFile = useRef<() => void>(null);
  const importing = useMutation({
    mutationFn: (file: File) => upload("/api/models/import", [file]),
    onSuccess: ({ model, checkpoint }) => navigate(`/models/${model.id}${checkpoint ? "/checkpoints" : ""}`),
    onError: notifyFailure("This file could not be imported"),
    onSettled: () => forgetFile.current?.(),
  });
  return (
    <FileButton
      resetRef={forgetFile}
      accept=".safetensors"
      onChange={(file) => file && importing.mutate(file)}
    >
      {(props) => (
        <Button
          {...props}
          variant="default"
          leftSection={<IconFileImport size={14} />}
          loading={importing.isPending}
        >
          Import .safetensors
        </Button>
      )}
    </FileButton>
  );
}
