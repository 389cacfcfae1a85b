/** Finds the command of a key press. */

import { useWindowEvent } from "@mantine/hooks";
import type { Point } from "../../document/graph";
import { nudge, step } from "../actions/moving";
import { canvasElement, focusCanvas } from "../canvas/view";
import type { Workspace } from "../workspace";
import { COMMANDS, isAvailable } from "./commands";
import { useQuestion } from "./picking";

const ARROWS: Record<string, Point> = {
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
};

/**
 * Spells a key press. Shift does not count with a symbol, which it may take to type one. A letter of another
 * script goes by its place.
 */
function spell({ key, code, ctrlKey, metaKey, shiftKey, altKey }: KeyboardEvent): string {
  const name = (/^[^\p{ASCII}]$/u.test(key) && code.startsWith("Key") ? code.slice(3) : key).toLowerCase();
  const isSymbol = /^[^a-z]$/.test(name);
  return [(ctrlKey || metaKey) && "mod", altKey && "alt", shiftKey && !isSymbol && "shift", name]
    .filter(Boolean)
    .join("+");
}

function handle(workspace: Workspace, event: KeyboardEvent): boolean {
  const target = event.target as HTMLElement;
  const isOnCanvas = target === canvasElement() || target === document.body;
  const keys = spell(event);
  if (keys === "escape" && target.closest(".inspector") && target.ariaExpanded !== "true") {
    focusCanvas();
    return true;
  }
  const arrow = ARROWS[event.key];
  if (arrow && isOnCanvas && !keys.startsWith("mod")) {
    if (event.altKey) nudge(workspace, arrow);
    else step(workspace, arrow, event.shiftKey);
    return true;
  }
  const command = Object.values(COMMANDS).find(
    (one) => one.keys?.includes(keys) && isAvailable(workspace, one),
  );
  if (!command) return false;
  // A field keeps its keys, and a button its Enter. Selected text is copied as text.
  const isTyping = target.matches("input:not([type=checkbox], [type=radio]), textarea, select");
  if (isTyping ? !command.worksInFields : !isOnCanvas && !keys.startsWith("mod") && keys.length > 1)
    return false;
  if (keys === "mod+c" && !isOnCanvas && getSelection()?.toString()) return false;
  command.run(workspace);
  return true;
}

export function useShortcuts(workspace: Workspace): void {
  useWindowEvent(
    "keydown",
    (event) => {
      const isCovered =
        useQuestion.getState().question || document.querySelector("[role=dialog], [role=menu]");
      if (isCovered || event.isComposing || !event.key) return;
      if (handle(workspace, event)) event.preventDefault();
    },
    // Before the target acts on the key, which may close the dialog or the list that it was meant for.
    { capture: true },
  );
}
