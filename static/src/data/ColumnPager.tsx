/** Pages through the columns of a wide table, and finds them by name. */

import { Group, type GroupProps, Text, TextInput } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { IconSearch } from "@tabler/icons-react";
import { useState } from "react";
import { Pager, usePaging } from "../shell/paging";

export function useColumnPaging(limit: number) {
  const [search, setSearch] = useState("");
  const [column_search] = useDebouncedValue(search, 250);
  const paging = usePaging(limit, column_search);
  const query = { column_limit: limit, column_offset: paging.range.offset, column_search };
  return { ...paging, search, setSearch, query };
}

interface ColumnPagerProps extends GroupProps {
  paging: ReturnType<typeof useColumnPaging>;
  /** Counts the columns that match the search. */
  found: number;
}

export function ColumnPager({ paging, found, ...look }: ColumnPagerProps) {
  // A search that is being cleared still shows its few matches, and the field must keep the focus.
  const [isWide, setWide] = useState(false);
  if (!isWide && found > paging.range.limit) setWide(true);
  if (!isWide) return null;
  return (
    <Group component="nav" aria-label="Columns" gap="xs" {...look}>
      <TextInput
        w={220}
        aria-label="Find a column"
        placeholder="Find a column"
        leftSection={<IconSearch size={14} />}
        value={paging.search}
        onChange={(event) => paging.setSearch(event.currentTarget.value)}
      />
      {found === 0 && paging.search && (
        <Text size="xs" c="dimmed" role="status">
          No column matches
        </Text>
      )}
      <Pager paging={paging} total={found} flex={1} p={0} />
    </Group>
  );
}
