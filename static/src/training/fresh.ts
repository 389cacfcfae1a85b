import { formatList } from "../shell/format";

type Unloaded = { missing: string[]; misshapen: string[]; unused: string[] };

const layersOf = (names: string[]) => [...new Set(names.map((name) => name.replace(/\.[^.]*$/, "")))];
const listed = (names: string[]) => formatList(names.map((name) => `\`${name}\``));

/**
 * Returns what a run did not take from its checkpoint. A new head is no warning: at most one layer is resized,
 * and any added layers leave nothing of the checkpoint unused.
 */
export function freshStart(report: Unloaded | null | undefined) {
  if (!report) return undefined;
  const { missing, misshapen, unused } = report;
  const names = [...missing, ...misshapen];
  if (names.length === 0) return undefined;
  if (layersOf(misshapen).length > 1 || (missing.length > 0 && unused.length > 0)) {
    const text = `The checkpoint had nothing that fits ${listed(names)}, which started afresh.`;
    return { text, isWarning: true };
  }
  const cause = missing.length === 0 ? " has a new size, so it" : "";
  const text = `${listed(layersOf(names))}${cause} started afresh. The rest came from the checkpoint.`;
  return { text, isWarning: false };
}
