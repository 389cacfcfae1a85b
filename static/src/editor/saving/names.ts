/** Returns the name after two sides edited a model called `before`. A rename wins over none. */
export function mergedName(before: string, chosen: string, other: string): string {
  return chosen === before ? other : chosen;
}

/** Returns a sentence about a rename that lost to another, since History keeps no names. */
export function lostRename(before: string, kept: string, other: string): string {
  return other === before || other === kept ? "" : ` There the model was named “${other}”.`;
}
