import { Box, Stack } from "@mantine/core";
import { IconPlus } from "@tabler/icons-react";
import { queryClient, suggestionQuery } from "../api/queries";
import type { Dataset, Sample } from "../api/types";
import { DataDrop } from "../data/DataDrop";
import { Backbones } from "../pretrained/Backbones";
import { startFrom } from "../pretrained/starting";
import { navigate } from "../shell/address";
import { CopyAsCode } from "../shell/CopyAsCode";
import { ActionButton } from "../shell/Form";
import { Page } from "../shell/Page";
import { ImportModel } from "./ImportModel";
import { ModelList } from "./ModelList";
import { BLANK, createModel, useNewModel } from "./newModel";
import { RecentDatasets } from "./RecentDatasets";
import { Samples } from "./starters";
import { Templates } from "./Templates";

const UNTITLED = { name: "Untitled model", graph: BLANK.graph };

async function startSample({ id }: Dataset, { title, target }: Sample): Promise<void> {
  const { graph, job } = await queryClient.fetchQuery(suggestionQuery({ dataset_id: id, target }));
  await createModel({ name: title, graph, setup: job });
}

export function HomePage() {
  const creation = useNewModel();
  const actions = (
    <>
      <CopyAsCode
        requests={{
          "Import a model": { method: "POST", path: "/models/import", files: ["model.safetensors"] },
          "New model": { method: "POST", path: "/models", body: UNTITLED },
        }}
      />
      <ImportModel />
      <ActionButton
        leftSection={<IconPlus size={14} />}
        loading={creation.isPending}
        onClick={() => creation.mutate(UNTITLED)}
      >
        New model
      </ActionButton>
    </>
  );
  return (
    <Page title="Models" actions={actions}>
      <div className="beside">
        <Stack gap="md">
          <Stack gap={6}>
            <h2 className="eyebrow">Your data</h2>
            <div className="own-data">
              <DataDrop onUploaded={({ id }) => navigate(`/datasets/${id}`)} />
              <RecentDatasets />
            </div>
          </Stack>
          <ModelList />
          <Stack gap={6}>
            <h2 className="eyebrow">Start from a template</h2>
            <Templates />
          </Stack>
        </Stack>
        <Stack gap={6}>
          <h2 className="eyebrow">Try a sample</h2>
          <div className="card offers">
            <Samples onAdded={startSample} />
          </div>
          <Box component="h2" className="eyebrow" mt="xs">
            Start from a pretrained network
          </Box>
          <div className="card offers">
            <Backbones onReady={startFrom} />
          </div>
        </Stack>
      </div>
    </Page>
  );
}
