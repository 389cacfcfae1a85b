/** Rows of the training data to try a checkpoint on. */

import { datasetQuery, LARGEST_PAGE, queryClient, rowsQuery } from "../api/queries";
import type { Signature } from "../api/types";

/** Any row, or for a forecast the last rows of the series that the file ends with. */
export async function takeExample(id: number, { window, series }: Signature) {
  const read = (query: Parameters<typeof rowsQuery>[1]) => queryClient.fetchQuery(rowsQuery(id, query));
  const { rows } = await queryClient.fetchQuery(datasetQuery(id));
  const offset = window ? rows - 1 : Math.floor(Math.random() * rows);
  const { items } = await read({ limit: 1, offset });
  if (!window) return items;
  const [last = {}] = items;
  const [column] = series;
  const filter = column === undefined ? {} : { column, value: String(last[column]) };
  const { total } = await read({ ...filter, limit: 0 });
  const tail = await read({ ...filter, limit: LARGEST_PAGE, offset: Math.max(0, total - LARGEST_PAGE) });
  return tail.items.filter((row) => series.every((name) => row[name] === last[name])).slice(-window);
}
