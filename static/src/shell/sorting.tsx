/** A table's order, kept in the address: `sort=score`, or `sort=-score` from the largest down. */

import { Table, UnstyledButton } from "@mantine/core";
import { IconArrowDown, IconArrowUp } from "@tabler/icons-react";
import type { ReactNode } from "react";
import { useAddressQuery } from "./address";

export type Key = string | number | undefined;

export interface SortedColumn<T> {
  key: string;
  title: string;
  className?: string;
  value: (item: T) => Key;
  show?: (item: T) => ReactNode;
}

/** What lacks the value goes last, whichever way the rest go. */
function compare(a: Key, b: Key, direction: number): number {
  if (a === undefined || b === undefined) return Number(a === undefined) - Number(b === undefined);
  return (
    direction * (typeof a === "number" && typeof b === "number" ? a - b : String(a).localeCompare(String(b)))
  );
}

/** Gives the items in order, and the head cells that change it. */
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
  return [items.toSorted((a, b) => compare(sorting?.value(a), sorting?.value(b), direction)), heads];
}
