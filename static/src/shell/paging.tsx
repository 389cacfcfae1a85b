import { Group, type GroupProps, Pagination, Text } from "@mantine/core";
import { useEffect, useState } from "react";
import { formatCount } from "./format";

/** Keeps the page of a list. Another `view` of the items, such as another order, starts at its first page. */
export function usePaging(limit: number, view = "") {
  const [page, setPage] = useState(1);
  const [pagedView, setPagedView] = useState(view);
  if (view !== pagedView) {
    setPagedView(view);
    setPage(1);
  }
  const offset = (page - 1) * limit;
  const cut = <T,>(items: T[]) => items.slice(offset, offset + limit);
  return { page, setPage, range: { limit, offset }, cut };
}

interface PagerProps extends GroupProps {
  paging: ReturnType<typeof usePaging>;
  total: number;
}

export function Pager({ paging, total, ...look }: PagerProps) {
  const { page, setPage, range } = paging;
  const pages = Math.max(1, Math.ceil(total / range.limit));
  // Deleting the only item of the last page must not leave the list on a page that is gone.
  useEffect(() => setPage((current) => Math.min(current, pages)), [pages, setPage]);
  if (pages === 1) return null;
  const last = Math.min(range.offset + range.limit, total);
  return (
    <Group justify="space-between" p="xs" gap="xs" {...look}>
      <Text size="xs" c="dimmed" className="figures">
        {formatCount(range.offset + 1)}–{formatCount(last)} of {formatCount(total)}
      </Text>
      <Pagination
        total={pages}
        value={page}
        onChange={setPage}
        getControlProps={(control) => ({ "aria-label": `${control} page` })}
      />
    </Group>
  );
}
