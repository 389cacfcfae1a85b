/** Links runs to their searches. */

import { Anchor, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import type { Job } from "../api/types";
import { counted } from "../shell/format";
import { sweepsQuery } from "./queries";

export function TrialOf({ job: { sweep_id } }: { job: Job }) {
  return (
    sweep_id !== null && (
      <>
        A trial of <a href={`#/searches/${sweep_id}`}>search {sweep_id}</a> ·{" "}
      </>
    )
  );
}

export function ModelSweeps({ model_id }: { model_id: number }) {
  const { items: [latest] = [], total = 0 } = useQuery(sweepsQuery({ model_id, limit: 1 })).data ?? {};
  if (!latest) return null;
  return (
    <Text size="xs" c="dimmed" mb="xs">
      Trials are listed apart, in{" "}
      <Anchor
        inherit
        underline="always"
        href={total > 1 ? `#/searches?model=${model_id}` : `#/searches/${latest.id}`}
      >
        {total > 1 ? counted(total, "search", "searches") : `search ${latest.id}`}
      </Anchor>
      .
    </Text>
  );
}
