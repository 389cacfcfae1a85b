import { Button, Group, Stack, Table } from "@mantine/core";
import type { ReactNode } from "react";
import { useAddressQuery } from "./address";
import { formatTime } from "./format";
import { Pager, usePaging } from "./paging";
import { matches, SearchField } from "./SearchField";
import { type SortedColumn, useSorting } from "./sorting";
import { Empty } from "./states";

export interface Column<T> extends SortedColumn<T> {
  /** Gives the text that a search finds an item by, if not its `value`. */
  text?: (item: T) => string;
}

export function timeColumn<T>(key: string, title: string, timeOf: (item: T) => string): Column<T> {
  return {
    key,
    title,
    className: "number quiet",
    value: (item) => Date.parse(timeOf(item)),
    show: (item) => formatTime(timeOf(item)),
  };
}

interface ListingProps<T> {
  label: string;
  items: T[];
  columns: Column<T>[];
  /** Gives the order until another is chosen: a column's key, after a `-` for the largest first. */
  order: string;
  tools: (item: T) => ReactNode;
  pageSize?: number;
  /** The heading is shown before the search field, and the filters after it. */
  heading?: ReactNode;
  filters?: ReactNode;
}

/** Shows a table of things, each with its tools at the end of its line. Its search and order are in the address. */
export function Listing<T extends { id: number }>(props: ListingProps<T>) {
  const { label, items, columns, order, tools, pageSize = 25, heading, filters } = props;
  const [address, change] = useAddressQuery();
  const search = address.get("search") ?? "";
  const paging = usePaging(pageSize, `${address.get("sort")} ${search}`);
  const textsOf = (item: T) =>
    columns.map(({ text, value }) => (text ?? value)(item)).filter((each) => typeof each === "string");
  const found = search ? items.filter((item) => matches(search, ...textsOf(item))) : items;
  const [sorted, heads] = useSorting(found, columns, order);
  const noun = label.toLowerCase();
  const clear = search && (
    <Button variant="default" onClick={() => change({ search: null })}>
      Clear the search
    </Button>
  );
  return (
    <Stack gap={8}>
      <Group gap="sm">
        {heading}
        <SearchField label={`Search ${noun}`} value={search} onChange={(text) => change({ search: text })} />
        {filters}
      </Group>
      <div className="card scrolls">
        {found.length === 0 ? (
          <Empty title={`No ${noun} match`} actions={clear}>
            {search ? "Try a part of a name that the list shows." : "The filter hides them all."}
          </Empty>
        ) : (
          <Table className="listing" aria-label={label} verticalSpacing={8}>
            <Table.Thead>
              <Table.Tr>{heads}</Table.Tr>
            </Table.Thead>
            <Table.Tbody>
              {paging.cut(sorted).map((item) => (
                <Table.Tr key={item.id}>
                  {columns.map(({ key, className, show, text, value }) => (
                    <Table.Td key={key} className={className}>
                      {(show ?? text ?? value)(item)}
                    </Table.Td>
                  ))}
                  <Table.Td className="tools">
                    <Group gap={0} wrap="nowrap" w="max-content">
                      {tools(item)}
                    </Group>
                  </Table.Td>
                </Table.Tr>
              ))}
            </Table.Tbody>
          </Table>
        )}
        <Pager paging={paging} total={found.length} />
      </div>
    </Stack>
  );
}
