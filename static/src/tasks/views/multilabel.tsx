import { Probabilities } from "../../checkpoints/Answer";
import { ClassTable } from "../../evaluations/ClassTable";
import { LabelConfusion } from "../../evaluations/Confusion";
import { Curves } from "../../evaluations/Curves";
import { answerFacts } from "../../evaluations/parts";
import { Reliability } from "../../evaluations/Reliability";
import type { TaskView } from "../registry";

export const view: TaskView = {
  label: "Multilabel",
  about: "Any number of labels for each row.",
  order: 3,
  takesSeveral: true,
  hasMap: true,
  chooses: "label",
  headline: ({ labels }) => labels?.join(", ") || "No label",
  Answer: Probabilities,
  sections: {
    ClassTable,
    LabelConfusion,
    Curves,
    Reliability: (props) => <Reliability {...props} subject="all the labels" />,
  },
  facts: (_, example) => answerFacts(example),
};
