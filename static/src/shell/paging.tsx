import { Group, Pagination } from "@mantine/core";
import { useEffect, useState } from "react";

export function usePaging(limit: number) {
  const [page, setPage] = useState(1);
  return { page, setPage, range: { limit, offset: (page - 1) * limit } };
}

export function Pager({ paging, total }: { paging: ReturnType<typeof usePaging>; total: number }) {
  const { page, setPage, range } = paging;
  const pages = Math.max(1, Math.ceil(total / range.limit));
  // Deleting the only item of the last page must not leave the list on a page that is gone.
  useEffect(() => setPage((current) => Math.min(current, pages)), [pages, setPage]);
  if (pages === 1) return null;
  return (
    <Group justify="flex-end" p="xs">
      <Pagination
        total={pages}
        value={page}
        onChange={setPage}
        getControlProps={(control) => ({ "aria-label": `${control} page` })}
      />
    </Group>
  );
}
