/** Shows a dataset's rows, as a table or as a gallery. */

import "./data.css";

import { Box, Group, Select, Stack, Table, Text, UnstyledButton } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { type ReactNode, useMemo } from "react";
import { rowsQuery } from "../api/queries";
import type { ColumnPage, Dataset } from "../api/types";
import { BoxedRowImage, boxesColumn } from "../boxes/BoxedRowImage";
import { isRecord } from "../document/graph";
import { titleOf } from "../shell/format";
import { Pager, usePaging } from "../shell/paging";
import { Empty, Loaded } from "../shell/states";
import { ClipCell, ClipTile, isClip } from "../sound/DatasetClip";
import { Cell } from "./Cell";
import { ColumnPager, useColumnPaging } from "./ColumnPager";
import { columnsOfType } from "./columns";
import { DataImage, thumbnailAddress } from "./DataImage";
import { describeColumn } from "./describe";

export const TABLE_COLUMNS = 100;

type Row = Record<string, unknown>;

interface RowsTableProps<Column> {
  columns: Column[];
  rows: Row[];
  targets?: string[];
  heading: (column: Column) => ReactNode;
  cell: (value: unknown, column: Column, row: Row) => ReactNode;
}

export function RowsTable<Column extends { name: string; type: string }>(props: RowsTableProps<Column>) {
  const { columns, rows, targets = [], heading, cell } = props;
  const marks = ({ name, type }: Column) => ({
    "data-type": type,
    "data-target": targets.includes(name) || undefined,
  });
  return (
    <div className="scrolls rows">
      <Table
        stickyHeader
        fz="xs"
        verticalSpacing={4}
        horizontalSpacing="sm"
        className="figures"
        aria-label="Rows"
      >
        <Table.Thead>
          <Table.Tr>
            {columns.map((column) => (
              <Table.Th key={column.name} {...marks(column)}>
                {heading(column)}
              </Table.Th>
            ))}
          </Table.Tr>
        </Table.Thead>
        <Table.Tbody>
          {[...rows.entries()].map(([number, row]) => (
            <Table.Tr key={number}>
              {columns.map((column) => (
                <Table.Td key={column.name} {...marks(column)}>
                  {cell(row[column.name], column, row)}
                </Table.Td>
              ))}
            </Table.Tr>
          ))}
        </Table.Tbody>
      </Table>
    </div>
  );
}

export interface RowFilter {
  split?: string;
  column?: string;
  value?: string;
}

export function RowFilters({
  dataset,
  filter,
  onChange,
}: {
  dataset: Dataset;
  filter: RowFilter;
  onChange: (filter: RowFilter) => void;
}) {
  const splits = Object.keys(dataset.splits);
  const categories = dataset.columns.filter(({ classes }) => classes);
  const column = categories.find(({ name }) => name === filter.column) ?? categories.at(-1);
  if (splits.length < 2 && !column) return null;
  return (
    <Group gap="xs">
      {splits.length > 1 && (
        <Select
          w={140}
          aria-label="Split"
          placeholder="All splits"
          clearable
          data={splits.map((value) => ({ value, label: titleOf(value) }))}
          value={filter.split ?? null}
          onChange={(split) => onChange({ split: split ?? undefined })}
        />
      )}
      {categories.length > 1 && (
        <Select
          aria-label="Column to filter by"
          data={categories.map(({ name }) => name)}
          value={column?.name}
          onChange={(name) => onChange({ column: name ?? undefined, value: undefined })}
        />
      )}
      {column && (
        <Select
          aria-label="Class"
          placeholder={`Any ${column.type === "boxes" ? "class" : column.name}`}
          searchable
          clearable
          limit={200}
          data={column.classes ?? []}
          value={filter.value ?? null}
          onChange={(value) => onChange({ column: column.name, value: value ?? undefined })}
        />
      )}
    </Group>
  );
}

interface RowsProps {
  dataset: Dataset;
  filter?: RowFilter;
}

function Paged({
  dataset,
  filter = {},
  limit,
  columnPage,
  children,
}: RowsProps & {
  limit: number;
  columnPage?: ColumnPage & { also: string[] };
  children: (rows: Row[], names: string[], found: number) => ReactNode;
}) {
  const paging = usePaging(limit);
  const { split, column, value } = filter;
  const query = useQuery(
    rowsQuery(dataset.id, {
      ...paging.range,
      ...columnPage,
      pictures: false,
      split,
      ...(value && { column, value }),
    }),
  );
  return (
    <Stack className="card" gap={0} flex={1} mih={0}>
      <Loaded query={query} what="the rows">
        {({ items, total, columns, total_columns }) => (
          <>
            {total > 0 ? (
              children(items, columns, total_columns)
            ) : (
              <Empty title="No row matches">Choose another split or class.</Empty>
            )}
            <Pager paging={paging} total={total} />
          </>
        )}
      </Loaded>
    </Stack>
  );
}

function rowNumber(value: unknown): number | undefined {
  return isRecord(value) ? Number(value.row) : undefined;
}

/** Shows a dataset's rows. A click on a heading makes that column the target. */
export function Rows({
  targets,
  onTarget,
  ...props
}: RowsProps & { targets: string[]; onTarget: (column: string) => void }) {
  const { dataset } = props;
  const paging = useColumnPaging(TABLE_COLUMNS);
  const byName = useMemo(() => new Map(dataset.columns.map((each) => [each.name, each])), [dataset]);
  function cell(value: unknown, { name }: { name: string }, cells: Row) {
    if (isClip(value)) return <ClipCell datasetId={dataset.id} column={name} clip={value} />;
    const row = rowNumber(value);
    if (row !== undefined && boxesColumn(dataset))
      return <BoxedRowImage dataset={dataset} row={cells} name={name} fit="line" />;
    return row === undefined ? (
      <Cell value={value} />
    ) : (
      <DataImage className="thumbnail" alt="" src={thumbnailAddress(dataset.id, name, row, 64)} />
    );
  }
  const heading = (column: Dataset["columns"][number]) => (
    <UnstyledButton onClick={() => onTarget(column.name)} aria-pressed={targets.includes(column.name)}>
      <b>{column.name}</b>
      {describeColumn(column)}
    </UnstyledButton>
  );
  return (
    <Paged
      {...props}
      limit={50}
      columnPage={{ ...paging.query, also: targets.filter((name) => byName.has(name)) }}
    >
      {(rows, names, found) => (
        <>
          <ColumnPager paging={paging} found={found} p="xs" />
          <RowsTable
            columns={names.flatMap((name) => byName.get(name) ?? [])}
            rows={rows}
            targets={targets}
            heading={heading}
            cell={cell}
          />
        </>
      )}
    </Paged>
  );
}

export function Gallery(props: RowsProps) {
  const { dataset, filter } = props;
  const images = columnsOfType(dataset, "image", "mask", "audio");
  const caption = filter?.column ?? columnsOfType(dataset, "category", "boxes").at(-1);
  return (
    <Paged {...props} limit={48}>
      {(rows) => (
        <Box
          component="section"
          tabIndex={0}
          className="scrolls gallery"
          aria-label={columnsOfType(dataset, "audio").length > 0 ? "Sounds" : "Images"}
          style={{ "--across": images.length }}
        >
          {[...rows.entries()].map(([index, row]) => (
            <figure key={index}>
              {images.map((name) => {
                const clip = row[name];
                if (isClip(clip))
                  return <ClipTile key={name} datasetId={dataset.id} column={name} clip={clip} />;
                const number = rowNumber(row[name]);
                if (number !== undefined && boxesColumn(dataset))
                  return <BoxedRowImage key={name} dataset={dataset} row={row} name={name} fit="tile" />;
                return (
                  number !== undefined && (
                    <DataImage
                      key={name}
                      className="row-image"
                      alt={`${name} of row ${number + 1}`}
                      src={thumbnailAddress(dataset.id, name, number, 192)}
                    />
                  )
                );
              })}
              {caption && (
                <Text component="figcaption" size="xs" truncate>
                  <Cell value={row[caption]} />
                </Text>
              )}
            </figure>
          ))}
        </Box>
      )}
    </Paged>
  );
}
