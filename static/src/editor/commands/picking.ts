/** Asks a question that is answered by typing a few letters and pressing Enter. */

import type { Icon } from "@tabler/icons-react";
import { create } from "zustand";

export interface Choice {
  label: string;
  detail?: string;
  keys?: string;
  Icon?: Icon;
  family?: string;
  run: () => void;
}

export interface Question {
  title: string;
  choices: Choice[];
}

export const useQuestion = create<{ question?: Question }>(() => ({}));

export function pick(question: Question | undefined): void {
  useQuestion.setState({ question });
}

/**
 * Ranks the choices: the very label, then those that start so, then those that hold the words, then by their
 * details.
 */
export function ranked(choices: Choice[], query: string): Choice[] {
  const typed = query.trim().toLowerCase();
  const holds = (text: string) => typed.split(/\s+/).every((word) => text.includes(word));
  function rank({ label, detail }: Choice): number {
    const name = label.toLowerCase();
    return [
      name === typed,
      name.startsWith(typed),
      holds(name),
      holds(`${name} ${detail?.toLowerCase() ?? ""}`),
    ].indexOf(true);
  }
  return choices.filter((choice) => rank(choice) >= 0).sort((a, b) => rank(a) - rank(b));
}
