import { Button, Group, Stack, Text } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import { api, reply } from "../api/client";
import { refresh } from "../api/queries";
import type { Dataset, TableOptions } from "../api/types";
import { navigate, useAddressQuery } from "../shell/address";
import { Warnings } from "../shell/Message";
import { Failure } from "../shell/states";

interface Finding extends Pick<TableOptions, "column_gaps"> {
  message: string;
}

/** Shows the cells that lie far from the rest of their columns, and offers a copy in which they are missing. */
export function Outliers({ dataset, findings }: { dataset: Dataset; findings: Finding[] }) {
  const [address] = useAddressQuery();
  const gaps = findings.flatMap(({ column_gaps }) => Object.entries(column_gaps ?? {}));
  const retyping = useMutation({
    mutationFn: () =>
      reply(
        api.POST("/api/datasets/{dataset_id}/retype", {
          params: { path: { dataset_id: dataset.id } },
          body: { column_gaps: Object.fromEntries(gaps) },
        }),
      ),
    onSuccess: () => void refresh("datasets"),
  });
  const open = ({ id }: Dataset) => navigate(`/datasets/${id}${address.size > 0 ? `?${address}` : ""}`);
  if (findings.length === 0) return null;
  return (
    <Stack gap={6}>
      <Warnings texts={findings.map(({ message }) => message)} />
      {dataset.reading && gaps.length > 0 && (
        <Group gap="xs">
          <Button
            variant="default"
            loading={retyping.isPending}
            onClick={() => retyping.mutate(undefined, { onSuccess: open })}
          >
            Treat them as missing
          </Button>
          <Text size="xs" c="dimmed">
            That makes a new dataset. This one stays as it is.
          </Text>
        </Group>
      )}
      {retyping.error && <Failure title="They cannot be made missing" error={retyping.error} />}
    </Stack>
  );
}
