import { Button, Group, SimpleGrid, Stack, Text } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import { useState } from "react";
import { api, reply } from "../api/client";
import { refresh } from "../api/queries";
import type { Dataset, TableOptions } from "../api/types";
import { navigate } from "../shell/address";
import { CopyAsCode } from "../shell/CopyAsCode";
import { Warnings } from "../shell/Message";
import { Section } from "../shell/Page";
import { Failure } from "../shell/states";
import { ColumnPager, useColumnPaging } from "./ColumnPager";
import { OptionFields, TypeField } from "./OptionFields";

/** Shows how the files were read, and offers to read them again in another way. */
export function Retype({ dataset }: { dataset: Dataset }) {
  const [options, setOptions] = useState<TableOptions>({});
  const paging = useColumnPaging(40);
  const search = paging.query.column_search.trim().toLowerCase();
  const columns = dataset.columns.filter(({ name }) => name.toLowerCase().includes(search));
  const retyping = useMutation({
    mutationFn: () =>
      reply(
        api.POST("/api/datasets/{dataset_id}/retype", {
          params: { path: { dataset_id: dataset.id } },
          body: options,
        }),
      ),
    onSuccess: () => void refresh("datasets"),
  });
  return (
    <Stack gap="sm">
      <Warnings texts={dataset.warnings} />
      {dataset.reading && (
        <Section title="How it was read">
          <OptionFields options={options} reading={dataset.reading} columns={4} onChange={setOptions} />
        </Section>
      )}
      <Section title="Types">
        <ColumnPager paging={paging} found={columns.length} />
        <SimpleGrid cols={4} spacing="xs" style={{ alignItems: "end", overflowWrap: "anywhere" }}>
          {paging.cut(columns).map((column) => (
            <TypeField key={column.name} column={column} options={options} showsLabel onChange={setOptions} />
          ))}
        </SimpleGrid>
      </Section>
      {retyping.error && <Failure title="It cannot be read this way" error={retyping.error} />}
      <Group gap="xs">
        <Button
          disabled={Object.keys(options).length === 0}
          loading={retyping.isPending}
          onClick={() => retyping.mutate(undefined, { onSuccess: ({ id }) => navigate(`/datasets/${id}`) })}
        >
          Make a dataset with these changes
        </Button>
        <CopyAsCode request={{ method: "POST", path: `/datasets/${dataset.id}/retype`, body: options }} />
        <Text size="xs" c="dimmed">
          This one stays as it is, so its runs can be repeated.
        </Text>
      </Group>
    </Stack>
  );
}
