import { Probabilities } from "../../checkpoints/Answer";
import { EpochSamples } from "../../writing/EpochSamples";
import { Passages } from "../../writing/Passages";
import { Write } from "../../writing/Write";
import type { TaskView } from "../registry";

export const view: TaskView = {
  label: "Language",
  about: "The next token of a text, in order to write more like it.",
  order: 7,
  continuesText: true,
  headline: ({ token }) => (token === undefined ? undefined : token ? `“${token}”` : "The end of the text"),
  Answer: Probabilities,
  TryOut: Write,
  RunSection: EpochSamples,
  Findings: Passages,
};
