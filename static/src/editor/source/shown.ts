import { create } from "zustand";

/** Tells whether the code is open under the canvas. It stays so from model to model. */
export const useSourceShown = create(() => false);

export function toggleSource(): void {
  useSourceShown.setState((isShown) => !isShown);
}
