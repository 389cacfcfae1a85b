/** Keeps addresses wholly in the fragment, their query too: `#/runs?status=failed`. */

import { create } from "zustand";

const fragment = () => `/${location.hash.replace(/^#?\/?/, "")}`;

// A browser tells of a new fragment a moment late. A view that read it sooner would see an address that is
// not its own, and might redirect, so all views read this copy.
const useFragment = create(fragment);
addEventListener("hashchange", () => useFragment.setState(fragment(), true));

export function navigate(to: string, { replace = false } = {}): void {
  history[replace ? "replaceState" : "pushState"](null, "", `#${to}`);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

function useAddress(): [path: string, query: string] {
  const [path = "/", query = ""] = useFragment().split("?");
  return [path, query];
}

/** Gives the router its locations. */
export function usePath(): [string, typeof navigate] {
  return [useAddress()[0], navigate];
}
usePath.hrefs = (href: string) => `#${href}`;

/** Finishes decoding a part of the path, as the router leaves the characters that mean something in an address. */
export function decoded(part: string): string {
  return part.replace(/%(2[346BC]|3[ABDF]|40)/gi, (escaped) => decodeURIComponent(escaped));
}

type Change = Record<string, string | string[] | null | undefined>;

/** Returns the address's query, and a way to change some of its keys. An empty value removes a key. */
export function useAddressQuery(): [URLSearchParams, (change: Change) => void] {
  const [path, query] = useAddress();
  function change(values: Change): void {
    const next = new URLSearchParams(query);
    for (const [key, value] of Object.entries(values)) {
      next.delete(key);
      for (const item of [value].flat()) if (item) next.append(key, item);
    }
    navigate(next.size > 0 ? `${path}?${next}` : path, { replace: true });
  }
  return [new URLSearchParams(query), change];
}
