/** Keeps what is chosen on an evaluation's page. It is all in the address, so that a link shows the same rows. */

import { useAddressQuery } from "../shell/address";

const CONDITIONS = ["actual", "predicted", "not_actual", "not_predicted"] as const;
export type Conditions = Partial<Record<(typeof CONDITIONS)[number], string>>;

export function useView() {
  const [query, change] = useAddressQuery();
  const text = (key: string) => query.get(key) ?? undefined;
  const number = (key: string) => (query.has(key) ? Number(query.get(key)) : undefined);
  const conditions: Conditions = Object.fromEntries(
    CONDITIONS.filter((key) => query.has(key)).map((key) => [key, text(key)]),
  );
  /** Lists the rows that meet these conditions, in place of the earlier ones. */
  const choose = (chosen: Conditions, more: Parameters<typeof change>[0] = {}) =>
    change({ ...Object.fromEntries(CONDITIONS.map((key) => [key, chosen[key]])), show: null, ...more });
  return {
    conditions,
    label: text("label"),
    show: text("show"),
    column: text("column"),
    threshold: number("threshold"),
    row: number("row"),
    isMapped: query.has("map"),
    ahead: number("ahead") ?? 1,
    series: number("series") ?? 0,
    change,
    choose,
    isChosen: (other: Conditions) => CONDITIONS.every((key) => other[key] === conditions[key]),
    open: (row: number) => change({ row: String(row) }),
  };
}

export function describeConditions({ actual, predicted, not_actual, not_predicted }: Conditions): string {
  return [
    actual && `Actually ${actual}`,
    not_actual && `Not actually ${not_actual}`,
    predicted && `predicted as ${predicted}`,
    not_predicted && `not predicted as ${not_predicted}`,
  ]
    .filter(Boolean)
    .join(", ");
}
