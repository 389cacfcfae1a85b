import { applyEdit, type Edit } from "./edits";
import type { Graph } from "./graph";

export interface History {
  past: Graph[];
  present: Graph;
  future: Graph[];
  /** Names the last gesture. Edits in a row that share one, such as the keystrokes in a field, undo as one. */
  gesture?: string;
}

const DEPTH = 200;

export function startHistory(present: Graph): History {
  return { past: [], present, future: [] };
}

/** Records one or several edits as one step. `block` is the one that is open. */
export function record(history: History, edits: Edit | Edit[], gesture?: string, block?: string): History {
  const present = [edits].flat().reduce((graph, edit) => applyEdit(graph, edit, block), history.present);
  if (JSON.stringify(present) === JSON.stringify(history.present)) return history;
  const continues = gesture !== undefined && gesture === history.gesture;
  const past = continues ? history.past : [...history.past, history.present].slice(-DEPTH);
  return { past, present, future: [], gesture };
}

export function undo(history: History): History {
  const present = history.past.at(-1);
  if (!present) return history;
  return { past: history.past.slice(0, -1), present, future: [history.present, ...history.future] };
}

export function redo(history: History): History {
  const [present, ...future] = history.future;
  return present ? { past: [...history.past, history.present], present, future } : history;
}
