/** Tells where one gesture ends and the next begins, so that a field that is set twice makes two steps of Undo. */

const PAUSE_MS = 1000;

let count = 0;
let lastEditAt = 0;

// These run as the event bubbles, after any edit that the field makes for it.
for (const type of ["focusout", "pointerdown", "change", "select"]) addEventListener(type, () => count++);
addEventListener("keydown", ({ key }) => key === "Enter" && count++);

/** Returns a name that the edits of a field share until it is left, confirmed, selected anew or left to rest. */
export function presentGesture(field: string): string {
  const now = performance.now();
  if (now - lastEditAt > PAUSE_MS) count++;
  lastEditAt = now;
  return `${field} ${count}`;
}
