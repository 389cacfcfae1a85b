/** Chooses how boxes look: a colour for each class, or for what became of them in an evaluation. */

import type { components } from "../api/schema";
import { isRecord } from "../document/graph";
import { formatCount, formatList } from "../shell/format";

type EvaluatedBox = components["schemas"]["EvaluatedBox"];

export interface LabelledBox {
  label: string;
  box: readonly number[];
  score?: number | null;
  ignored?: boolean;
}

export interface DrawnBox {
  box: readonly number[];
  caption: string;
  colour: string;
  isDashed?: boolean;
  /** Keeps the box thin and its caption in a tooltip, so that others stand out. */
  isQuiet?: boolean;
}

const GOLDEN_ANGLE = 137.5;

export const OUTCOMES = {
  found: { caption: "Found", colour: "oklch(0.8 0.19 150)", isQuiet: true },
  missed: { caption: "Missed", colour: "oklch(0.86 0.17 90)", isDashed: true },
  false: { caption: "False", colour: "oklch(0.68 0.22 25)" },
  ignored: { caption: "Ignored", colour: "oklch(0.8 0 0)", isDashed: true, isQuiet: true },
};

export function areBoxes(value: unknown): value is LabelledBox[] {
  return Array.isArray(value) && value.every((each) => isRecord(each) && Array.isArray(each.box));
}

/** Returns a colour that is light enough for black text, in either theme. */
function classColour(label: string, classes: readonly string[]): string {
  return `oklch(0.8 0.17 ${(95 + classes.indexOf(label) * GOLDEN_ANGLE) % 360})`;
}

function captionOf({ label, score }: LabelledBox): string {
  return score == null ? label : `${label} ${Math.round(100 * score)}%`;
}

/** The first boxes, which of a prediction are the surest, lie on top. */
export function byClass(boxes: LabelledBox[], classes: readonly string[]): DrawnBox[] {
  return boxes.toReversed().map((each) => ({
    box: each.box,
    caption: each.ignored ? `${each.label} (ignored)` : captionOf(each),
    colour: classColour(each.label, classes),
    isDashed: each.ignored,
  }));
}

/** A found object is drawn once, as it was predicted. Mistakes lie on top. */
export function byOutcome(actual: EvaluatedBox[], predicted: EvaluatedBox[]): DrawnBox[] {
  return [...predicted, ...actual.filter(({ outcome }) => outcome !== "found")]
    .map((each): DrawnBox => {
      const look = OUTCOMES[each.outcome];
      return { ...look, box: each.box, caption: `${look.caption}: ${captionOf(each)}` };
    })
    .sort((a, b) => Number(!a.isQuiet) - Number(!b.isQuiet));
}

/** Returns each class and its number of boxes, the most frequent first. */
function classCounts(boxes: LabelledBox[]): [label: string, count: number][] {
  const counts = new Map<string, number>();
  for (const { label } of boxes) counts.set(label, (counts.get(label) ?? 0) + 1);
  return [...counts].sort(([, a], [, b]) => b - a);
}

export function classLegend(boxes: LabelledBox[], classes: readonly string[]): Omit<DrawnBox, "box">[] {
  return classCounts(boxes).map(([label, count]) => ({
    caption: `${formatCount(count)} × ${label}`,
    colour: classColour(label, classes),
  }));
}

export function describeBoxes(boxes: LabelledBox[]): string {
  return formatList(classLegend(boxes, []).map(({ caption }) => caption)) || "No objects";
}
