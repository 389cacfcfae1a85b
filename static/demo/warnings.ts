const MAX_WARNINGS = 10;

/** Reports a cell. `fault` is the same for all the cells that have the same trouble. */
export type Warn = (column: string, fault: string, warning: string) => void;

/** Keeps one warning for each column and fault, so that a long file's first column cannot hide the others. */
export function warningList(): { warn: Warn; list: () => string[] } {
  const found = new Map<string, { warning: string; others: number }>();
  return {
    warn(column, fault, warning) {
      const key = `${fault} ${column}`;
      const first = found.get(key);
      if (first) first.others++;
      else found.set(key, { warning, others: 0 });
    },
    list() {
      const all = [...found.values()].map(({ warning, others }) => {
        const cells = `${others.toLocaleString("en")} more ${others === 1 ? "cell" : "cells"}`;
        return others ? `${warning} The column has ${cells} like it.` : warning;
      });
      return all.length > MAX_WARNINGS ? [...all.slice(0, MAX_WARNINGS), "There are more warnings."] : all;
    },
  };
}
