/** Formats a place in a recording: 1.25 s, or 2:03.5 from a minute on. */
export function formatSeconds(seconds: number): string {
  if (seconds < 60) return `${Number(seconds.toFixed(2))} s`;
  const tenths = Math.round(10 * seconds);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

export interface Stretch {
  start: number;
  end: number;
  /** Is undefined where the recording is quiet. */
  answer: string | undefined;
}

/** Returns the stretches that have one answer. Windows overlap, so each moment goes to the nearest. */
export function stretchesOf(windows: Stretch[]): Stretch[] {
  const stretches: Stretch[] = [];
  windows.forEach(({ start, end, answer }, index) => {
    const [last, next] = [stretches.at(-1), windows[index + 1]];
    const until = next ? (next.start + end) / 2 : end;
    if (last && last.answer === answer) last.end = until;
    else stretches.push({ start: last?.end ?? start, end: until, answer });
  });
  return stretches;
}
