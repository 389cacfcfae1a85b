/** The best trade-offs: each beats every smaller one. They come smallest first. `ranked` has the best score first. */
export function frontier<T>(ranked: T[], sizeOf: (item: T) => number): T[] {
  const kept: T[] = [];
  for (const item of ranked) if (kept[0] === undefined || sizeOf(item) < sizeOf(kept[0])) kept.unshift(item);
  return kept;
}
