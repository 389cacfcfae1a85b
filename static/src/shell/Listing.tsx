import { Group, Table, VisuallyHidden } from "@mantine/core";
import type { ReactNode } from "react";

export interface Column<T> {
  title: string;
  className?: string;
  show: (item: T) => ReactNode;
}

interface ListingProps<T> {
  label: string;
  items: T[];
  columns: Column<T>[];
  tools: (item: T) => ReactNode;
}

/** A table of things, each with its tools at the end of its line. */
export function Listing<T extends { id: number }>({ label, items, columns, tools }: ListingProps<T>) {
  return (
    <Table className="listing" aria-label={label} verticalSpacing={8}>
      <Table.Thead>
        <Table.Tr>
          {columns.map(({ title, className }) => (
            <Table.Th key={title} className={className}>
              {title}
            </Table.Th>
          ))}
          <Table.Th>
            <VisuallyHidden>Actions</VisuallyHidden>
          </Table.Th>
        </Table.Tr>
      </Table.Thead>
      <Table.Tbody>
        {items.map((item) => (
          <Table.Tr key={item.id}>
            {columns.map(({ title, className, show }) => (
              <Table.Td key={title} className={className}>
                {show(item)}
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
  );
}
