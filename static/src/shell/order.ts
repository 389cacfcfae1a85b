export type Key = string | number | undefined;

export interface Ordering<T> {
  value: (item: T) => Key;
  /** Gives an item's kind. Where a column holds several metrics, an item is ranked only among those of its own. */
  kind?: (item: T) => string | undefined;
}

/** Puts "Run 9" before "Run 10". */
const TEXTS = new Intl.Collator(undefined, { numeric: true });

/** Compares two keys. What lacks the value goes last, whichever way the rest go. */
function compare(a: Key, b: Key, direction: number): number {
  if (a === undefined || b === undefined) return Number(a === undefined) - Number(b === undefined);
  return (
    direction * (typeof a === "number" && typeof b === "number" ? a - b : TEXTS.compare(String(a), String(b)))
  );
}

export function ordered<T>(items: T[], { value, kind }: Ordering<T>, direction: number): T[] {
  const keyed = items.map((item) => ({ item, key: value(item), kind: kind?.(item) }));
  keyed.sort((a, b) => compare(a.key, b.key, direction));
  const kinds = [...new Set(keyed.map((each) => each.kind))];
  return kinds.flatMap((one) => keyed.filter((each) => each.kind === one).map(({ item }) => item));
}
