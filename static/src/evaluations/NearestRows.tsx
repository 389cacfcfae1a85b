/** Lists the training rows that the model takes to be most like an evaluated one, with their labels. */

import { Button, Stack, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { counted, formatCount, formatNumber } from "../shell/format";
import { Waiting } from "../shell/states";
import { formatAnswer } from "./parts";
import { type EvaluatedHead, type Example, neighboursQuery } from "./queries";
import { RowPreview } from "./RowPreview";
import { useView } from "./view";

export function NearestRows({ subject, example }: { subject: EvaluatedHead; example: Example }) {
  // The first search embeds the training rows, so it waits to be asked for.
  const [isAsked, setAsked] = useState(useView().isMapped);
  const { data, error, isLoading } = useQuery({ ...neighboursQuery(subject, example.row), enabled: isAsked });
  const differs = (actual: Example["actual"]) =>
    example.wrong !== undefined && JSON.stringify(actual) !== JSON.stringify(example.actual);
  return (
    <Stack gap={6} component="section" aria-label="Neighbours">
      <h3 className="eyebrow">Nearest training rows</h3>
      {!isAsked && !data && (
        <Button variant="default" style={{ alignSelf: "start" }} onClick={() => setAsked(true)}>
          Find the nearest training rows
        </Button>
      )}
      {isLoading && <Waiting label="Searching the training rows" />}
      {error && (
        <Text size="sm" c="dimmed" role="status">
          {error.message}
        </Text>
      )}
      {data?.items.map((row) => (
        <RowPreview key={row.row} head={subject.head} datasetId={data.dataset_id} row={row}>
          <Text span inherit fw={600} c={differs(row.actual) ? "var(--mantine-color-error)" : undefined}>
            {formatAnswer(row.actual)}
          </Text>{" "}
          <small>distance {formatNumber(row.distance, 3)} ·</small>
        </RowPreview>
      ))}
      {data && data.searched_rows < data.training_rows && (
        <Text size="xs" c="dimmed">
          A random sample was searched: {formatCount(data.searched_rows)} of{" "}
          {counted(data.training_rows, "training row")}.
        </Text>
      )}
    </Stack>
  );
}
