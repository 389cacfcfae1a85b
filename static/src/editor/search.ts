import type { LayerKind } from "../api/types";

type Searchable = Pick<LayerKind, "type" | "family" | "summary">;

/** Returns the kinds whose name matches, or failing that those whose description does. */
export function search<T extends Searchable>(kinds: T[], query: string): T[] {
  const words = query.toLowerCase().split(/\s+/);
  const matching = (text: (kind: T) => string) =>
    kinds.filter((kind) => words.every((word) => text(kind).toLowerCase().includes(word)));
  const byName = matching((kind) => kind.type);
  return byName.length > 0 ? byName : matching((kind) => `${kind.type} ${kind.family} ${kind.summary}`);
}

/** Returns what Enter adds: the very name, else one that starts so, and of a layer's variants the 2d one. */
export function bestMatch<T extends Searchable>(found: T[], query: string): T | undefined {
  const typed = query.toLowerCase().replace(/\s/g, "");
  if (!typed) return undefined;
  const named = (name: string) => found.find(({ type }) => type.toLowerCase() === name);
  const first = found.find(({ type }) => type.toLowerCase().startsWith(typed)) ?? found[0];
  return named(typed) ?? named(first?.type.toLowerCase().replace(/1d$/, "2d") ?? "") ?? first;
}
