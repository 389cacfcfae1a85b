/** Keeps a table's order in the address: `sort=score`, or `sort=-score` from the largest down. */

import { Table, UnstyledButton, VisuallyHidden } from "@mantine/core";
import { IconArrowDown, IconArrowUp } from "@tabler/icons-react";
import type { ReactNode } from "react";
import { useAddressQuery } from "./address";
import { type Ordering, ordered } from "./order";

export interface SortedColumn<T> extends Ordering<T> {
  key: string;
  title: string;
  className?: string;
  show?: (item: T) => ReactNode;
}

/** Gives the items in order, and the head cells that change it, with a last one for the rows' tools. */
export function useSorting<T>(items: T[], columns: SortedColumn<T>[], usual = ""): [T[], ReactNode] {
  const [query, change] = useAddressQuery();
  const sort = query.get("sort") ?? usual;
  const direction = sort.startsWith("-") ? -1 : 1;
  const sorting = columns.find(({ key }) => key === sort.replace(/^-/, ""));
  const Arrow = direction > 0 ? IconArrowUp : IconArrowDown;
  const heads = columns.map((column) => (
    <Table.Th
      key={column.key}
      className={column.className}
      aria-sort={column === sorting ? (direction > 0 ? "ascending" : "descending") : undefined}
    >
      <UnstyledButton onClick={() => change({ sort: sort === column.key ? `-${sort}` : column.key })}>
        {column.title}
        {column === sorting && <Arrow size={12} />}
      </UnstyledButton>
    </Table.Th>
  ));
  heads.push(
    <Table.Th key="(tools)">
      <VisuallyHidden>Actions</VisuallyHidden>
    </Table.Th>,
  );
  return [sorting ? ordered(items, sorting, direction) : items, heads];
}
