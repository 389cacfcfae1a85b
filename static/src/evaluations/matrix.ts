/** Chooses which classes a confusion matrix shows, when it cannot show them all. */

export type Cell = [actual: number, predicted: number, count: number];

export const MAX_CLASSES = 16;

/** Returns the cells off the diagonal: all, or those of one class. They stay in their order, the fullest first. */
export function mistakesOf(cells: Cell[], focus?: number): Cell[] {
  return cells.filter(
    ([actual, predicted]) =>
      actual !== predicted && (focus === undefined || actual === focus || predicted === focus),
  );
}

/** Returns the classes to show, with those that are mistaken for each other side by side. */
export function shownClasses(count: number, mistakes: Cell[], focus?: number): number[] {
  const all = [...Array(count).keys()];
  if (count <= MAX_CLASSES) return all;
  const shown = new Set(focus === undefined ? [] : [focus]);
  for (const [actual, predicted] of mistakes) {
    if (shown.size >= MAX_CLASSES) break;
    shown.add(actual).add(predicted);
  }
  return (shown.size > 0 ? [...shown] : all).slice(0, MAX_CLASSES);
}
