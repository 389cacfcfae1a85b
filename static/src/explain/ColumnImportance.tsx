import { Button, Select, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { api, reply } from "../api/client";
import { ofCheckpoint, signatureQuery } from "../api/queries";
import type { Importance, ImportanceRequest } from "../api/types";
import { CopyAsCode } from "../shell/CopyAsCode";
import { counted, formatCount, formatNumber } from "../shell/format";
import { Message, Warnings } from "../shell/Message";
import { Section } from "../shell/Page";
import { Failure, Waiting } from "../shell/states";
import { SignedBars } from "./SignedBars";

interface ColumnImportanceProps {
  checkpointId: number;
  datasetId: number;
  split?: string | null;
  threshold?: number | null;
}

/** Shows a section that measures the columns' importance when it is asked to. A model of one column has none. */
export function ColumnImportance({ checkpointId, datasetId, split, threshold }: ColumnImportanceProps) {
  const inputs = useQuery(signatureQuery(checkpointId)).data?.inputs ?? [];
  const body = {
    dataset_id: datasetId,
    split: split ?? undefined,
    threshold: threshold ?? undefined,
  } as ImportanceRequest;
  const { data, error, isFetching, refetch } = useQuery({
    queryKey: ["importance", checkpointId, body],
    queryFn: () =>
      reply(api.POST("/api/checkpoints/{ref}/importance", { ...ofCheckpoint(checkpointId), body })),
    enabled: false,
  });
  if (inputs.length < 2) return null;
  const actions = data ? (
    <CopyAsCode request={{ method: "POST", path: `/checkpoints/${checkpointId}/importance`, body }} />
  ) : (
    <Button variant="default" disabled={isFetching} onClick={() => refetch()}>
      Measure
    </Button>
  );
  return (
    <Section title="Column importance" actions={actions}>
      {data ? (
        <Ranking importance={data} />
      ) : isFetching ? (
        <Waiting label="Shuffling the columns" />
      ) : error ? (
        <Failure title="This could not be measured" error={error} />
      ) : (
        <Text size="xs" c="dimmed">
          Shuffles one column at a time, to see how much the model relies on it.
        </Text>
      )}
    </Section>
  );
}

function Ranking({ importance }: { importance: Importance }) {
  const { metrics, columns, rows, total_rows, repeats, split, warnings } = importance;
  const [metric, setMetric] = useState("loss");
  const bars = columns
    .map(({ column, importance: { [metric]: harm } }) => ({
      name: column,
      value: harm?.mean ?? 0,
      spread: harm?.std,
    }))
    .sort((a, b) => b.value - a.value);
  const drawn = rows < total_rows ? `${formatCount(rows)} of ` : "";
  const caption =
    `How much worse \`${metric}\` gets, from ${formatNumber(metrics[metric] ?? 0)}, when a column is shuffled. ` +
    `The mean and standard deviation of ${counted(repeats, "shuffle")} of ${drawn}` +
    `${counted(total_rows, `${split ?? ""} row`.trim())}.`;
  return (
    <>
      <Warnings texts={warnings} />
      <Select
        label="Metric"
        w="50%"
        data={Object.keys(metrics)}
        value={metric}
        onChange={(name) => setMetric(name ?? metric)}
      />
      <SignedBars label="Importance by column" bars={bars} />
      <Text size="xs" c="dimmed">
        <Message text={caption} />
      </Text>
    </>
  );
}
