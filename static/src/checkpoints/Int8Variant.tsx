/** Makes a checkpoint's int8 variant, and shows its size, speed and score beside the original's. */

import { Button, Group, Select, SimpleGrid, Stack, Table, Text } from "@mantine/core";
import { IconDownload } from "@tabler/icons-react";
import { useMutation, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { api, reply } from "../api/client";
import { datasetsQuery, int8Query, ofCheckpoint, queryClient } from "../api/queries";
import type { components } from "../api/schema";
import { type Checkpoint, type Int8Comparison, isActive } from "../api/types";
import { CopyAsCode } from "../shell/CopyAsCode";
import { DeleteButton } from "../shell/DeleteButton";
import { notifyFailure } from "../shell/dialogs";
import { counted, formatBytes, formatList, formatNumber, formatShare, titleOf } from "../shell/format";
import { Warnings } from "../shell/Message";
import { Section } from "../shell/Page";
import { Failure, Loaded, Waiting } from "../shell/states";
import { metricTitle } from "../training/metrics";
import { DatasetSelect } from "../updating/DatasetSelect";
import { PairedScores, VERDICTS } from "../updating/PairedScores";
import { scriptPath } from "./actions";
import { downloadCall, formatRatio, saveAs } from "./Downloads";
import type { ScoringProps } from "./Threshold";

type Request = components["schemas"]["Int8Request"];
type Variant = components["schemas"]["Int8Variant"];
type Split = NonNullable<Request["split"]>;

const SPLITS: Split[] = ["validation", "test"];

export function Int8Variant({ checkpoint, signature }: ScoringProps) {
  const query = useQuery(int8Query(checkpoint));
  const { refusal } = signature.onnx_raw;
  if (refusal) return <Failure title="This model has no int8 variant" error={refusal} />;
  return (
    <Loaded query={query} what="the int8 variant">
      {(variant) => (
        <Stack gap="sm">
          {variant.comparison && (
            <Result checkpoint={checkpoint} variant={variant} found={variant.comparison} />
          )}
          <Making checkpoint={checkpoint} signature={signature} variant={variant} />
        </Stack>
      )}
    </Loaded>
  );
}

async function remove(checkpoint: Checkpoint) {
  await reply(api.DELETE("/api/checkpoints/{ref}/int8", ofCheckpoint(checkpoint.id)));
  await queryClient.invalidateQueries({ queryKey: ["int8", checkpoint.id] });
}

function Making({ checkpoint, signature, variant }: ScoringProps & { variant: Variant }) {
  const [chosen, setChosen] = useState<Request>({});
  const wanted = chosen.dataset_id ?? variant.dataset_id ?? signature.dataset_id;
  const dataset = useQuery(datasetsQuery).data?.find(({ id }) => id === wanted);
  const isOwn = dataset?.id === signature.dataset_id;
  const splits = SPLITS.filter((each) => each in (dataset?.splits ?? {}) || (isOwn && each === "validation"));
  const body = dataset && { dataset_id: dataset.id, split: chosen.split };
  const making = useMutation({
    mutationFn: (body: Request) =>
      reply(api.POST("/api/checkpoints/{ref}/int8", { ...ofCheckpoint(checkpoint.id), body })),
    onSuccess: () => queryClient.invalidateQueries({ queryKey: ["int8", checkpoint.id] }),
  });
  const cancelling = useMutation({
    mutationFn: () => remove(checkpoint),
    onError: notifyFailure("It could not be cancelled"),
  });
  function choose(choice: Request) {
    setChosen(choice);
    making.reset();
  }
  if (isActive(variant)) {
    const label = variant.status === "queued" ? "Waiting to start" : "Quantising and scoring";
    return (
      <Section title="Making the int8 variant">
        <Waiting label={label} done={variant.progress} />
        <Button
          variant="default"
          mx="auto"
          loading={cancelling.isPending}
          onClick={() => cancelling.mutate()}
        >
          Cancel
        </Button>
      </Section>
    );
  }
  const lacksExtra = variant.status === "absent" && variant.error !== null;
  const isScored = variant.comparison !== null;
  const isSame =
    isScored && dataset?.id === variant.dataset_id && (chosen.split ?? variant.split) === variant.split;
  const command = body && (
    <CopyAsCode request={{ method: "POST", path: `${scriptPath(checkpoint)}/int8`, body }} />
  );
  return (
    <Section title={isScored ? "Score it on other rows" : "A smaller file for an app"} actions={command}>
      {!isScored && (
        <Text size="sm" maw={720}>
          The int8 variant is the whole model’s ONNX file with its weights in 8 bits. It is up to four times
          smaller, and often faster. Its answers differ a little, so it is first scored beside the original,
          on rows that the model never learnt from.
        </Text>
      )}
      <SimpleGrid cols={{ base: 1, sm: 3 }} spacing="xs" maw={720} style={{ alignItems: "end" }}>
        <DatasetSelect value={dataset?.id} onChange={(dataset_id) => choose({ dataset_id })} />
        <Select<Split>
          label="Split"
          placeholder="Held-out rows"
          clearable
          data={splits.map((value) => ({ value, label: titleOf(value) }))}
          value={chosen.split ?? null}
          onChange={(split) => choose({ dataset_id: dataset?.id, split: split ?? undefined })}
        />
        <Button
          variant={isScored ? "default" : "filled"}
          disabled={!body || lacksExtra || isSame}
          loading={making.isPending}
          onClick={() => body && making.mutate(body)}
        >
          Make and score it
        </Button>
      </SimpleGrid>
      {making.error ? (
        <Failure title="It cannot be made with these rows" error={making.error} />
      ) : (
        variant.error && (
          <Failure
            title={lacksExtra ? "Install an extra first" : "It could not be made"}
            error={variant.error}
          />
        )
      )}
    </Section>
  );
}

interface ResultProps {
  checkpoint: Checkpoint;
  variant: Variant;
  found: Int8Comparison;
}

function Result({ checkpoint, variant, found }: ResultProps) {
  const { int8, original, verdict, decided_by, rows, agreement, warnings } = found;
  const dataset = useQuery(datasetsQuery).data?.find(({ id }) => id === variant.dataset_id);
  const { word, link, colour } = VERDICTS[verdict];
  const figures = [
    { title: "Size", key: "size", format: formatBytes },
    {
      title: "Rows a second, on one core",
      key: "rows_per_second",
      format: (n: number) => formatNumber(n, 3),
    },
  ] as const;
  const actions = (
    <>
      <CopyAsCode request={downloadCall(checkpoint, "onnx-int8")} />
      <DeleteButton
        what="the int8 variant"
        consequence="The checkpoint stays, and you can make the variant again."
        path={`/checkpoints/${checkpoint.id}/int8`}
        remove={() => remove(checkpoint)}
      />
    </>
  );
  return (
    <Section title="The int8 variant beside the original" actions={actions}>
      <Group gap="sm">
        <Stack gap={0} flex="1 1 240px" role="status" aria-label="Verdict">
          <Text fw={600} c={colour}>
            {word} {link} the original
          </Text>
          <Text size="xs" c="dimmed">
            By {formatList(decided_by.map(metricTitle))}, on {counted(rows, "held-out row")}
            {dataset && ` of “${dataset.name}”`}.
            {agreement !== null && ` They agree on ${formatShare(agreement)} of their answers.`}
          </Text>
        </Stack>
        <Button variant="default" onClick={() => saveAs(checkpoint, "onnx-raw")}>
          Download the original
        </Button>
        <Button leftSection={<IconDownload size={14} />} onClick={() => saveAs(checkpoint, "onnx-int8")}>
          Download the variant
        </Button>
      </Group>
      <Warnings texts={warnings} />
      <PairedScores titles={["Int8", "Original"]} found={found}>
        {figures.map(({ title, key, format }) => (
          <Table.Tr key={key} fw={600}>
            <Table.Td>{title}</Table.Td>
            <Table.Td ta="right">{format(int8[key])}</Table.Td>
            <Table.Td ta="right">{format(original[key])}</Table.Td>
            <Table.Td ta="right">{formatRatio(int8[key] / original[key])}</Table.Td>
            <Table.Td colSpan={2} />
          </Table.Tr>
        ))}
      </PairedScores>
    </Section>
  );
}
