import { formatList } from "../shell/format";

type Unloaded = { missing: string[]; misshapen: string[] };

/**
 * Returns what a run did not take from its checkpoint. One resized layer is what a new head is, so that is no
 * warning.
 */
export function freshStart(report: Unloaded | null | undefined) {
  const names = [...(report?.missing ?? []), ...(report?.misshapen ?? [])];
  if (names.length === 0) return undefined;
  const [layer, ...others] = new Set(names.map((name) => name.replace(/\.[^.]*$/, "")));
  if (others.length === 0 && report?.missing.length === 0) {
    const text = `\`${layer}\` has a new size, so it started afresh. The rest came from the checkpoint.`;
    return { text, isWarning: false };
  }
  const listed = formatList(names.map((name) => `\`${name}\``));
  return { text: `The checkpoint had nothing that fits ${listed}, which started afresh.`, isWarning: true };
}
