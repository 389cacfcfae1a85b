/** Formats a place in a recording: 1.25 s, or 2:03.5 from a minute on. */
export function formatSeconds(seconds: number): string {
  if (seconds < 60) return `${Number(seconds.toFixed(2))} s`;
  const tenths = Math.round(10 * seconds);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

export interface Stretch {
  start: number;
  end: number;
  answer: string;
}

/** Returns the stretches that have one answer. Where windows overlap, each moment goes to the nearest. */
export function stretchesOf(windows: Stretch[]): Stretch[] {
  const stretches: Stretch[] = [];
  windows.forEach(({ start, end, answer }, index) => {
    const [last, next] = [stretches.at(-1), windows[index + 1]];
    const until = next ? Math.min(end, (next.start + end) / 2) : end;
    if (last && last.answer === answer && last.end >= start) last.end = until;
    else stretches.push({ start: Math.max(start, last?.end ?? 0), end: until, answer });
  });
  return stretches;
}
