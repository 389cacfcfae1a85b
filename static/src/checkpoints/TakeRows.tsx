/** Fills a checkpoint's input fields from the data that it was trained on. */

import { Button, Select } from "@mantine/core";
import { IconDice5, IconHistory } from "@tabler/icons-react";
import { useMutation, useQuery } from "@tanstack/react-query";
import { queryClient } from "../api/queries";
import type { Signature } from "../api/types";
import { notifyFailure } from "../shell/dialogs";
import { historyQuery, randomRow } from "./examples";

export interface Taken {
  rows: Record<string, unknown>[];
  future?: Record<string, unknown>[];
  series?: number;
}

interface TakeRowsProps {
  checkpointId: number;
  datasetId: number;
  signature: Signature;
  series: number | undefined;
  onTake: (taken: Taken) => void;
}

export function TakeRows({ checkpointId, datasetId, signature, series, onTake }: TakeRowsProps) {
  const { window } = signature;
  const names = useQuery({ ...historyQuery(checkpointId), enabled: signature.series.length > 0 }).data?.names;
  const taking = useMutation({
    mutationFn: async (wanted: number | undefined): Promise<Taken> =>
      window
        ? queryClient.fetchQuery(historyQuery(checkpointId, wanted))
        : { rows: await randomRow(datasetId) },
    onError: notifyFailure("The dataset could not be read"),
  });
  const take = (wanted: number | undefined) => taking.mutate(wanted, { onSuccess: (taken) => onTake(taken) });
  const Icon = window ? IconHistory : IconDice5;
  return (
    <>
      {names && names.length > 1 && (
        <Select
          w={160}
          aria-label="Series"
          placeholder={signature.series.join(" / ")}
          searchable
          limit={200}
          allowDeselect={false}
          nothingFoundMessage="No series matches"
          data={names.map((name, place) => ({ value: String(place), label: name || "No name" }))}
          value={series === undefined ? null : String(series)}
          onChange={(place) => take(Number(place))}
        />
      )}
      <Button
        variant="default"
        leftSection={<Icon size={14} />}
        disabled={taking.isPending}
        onClick={() => take(series)}
      >
        {window ? "Take the latest rows" : "Take a row from the data"}
      </Button>
    </>
  );
}
