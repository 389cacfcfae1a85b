/** Returns the best trade-offs, smallest first: nothing smaller scores as well. `ranked` has the best score first. */
export function frontier<T extends { score: number }>(ranked: T[], sizeOf: (item: T) => number): T[] {
  const kept: T[] = [];
  for (const item of ranked) {
    if (kept[0] && sizeOf(item) >= sizeOf(kept[0])) continue;
    if (kept[0]?.score === item.score) kept.shift();
    kept.unshift(item);
  }
  return kept;
}
