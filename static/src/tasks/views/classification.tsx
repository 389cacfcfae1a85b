import { Probabilities } from "../../checkpoints/Answer";
import { ClassTable } from "../../evaluations/ClassTable";
import { Confusion } from "../../evaluations/Confusion";
import { Curves } from "../../evaluations/Curves";
import { answerFacts } from "../../evaluations/parts";
import { Reliability } from "../../evaluations/Reliability";
import type { TaskView } from "../registry";

export const view: TaskView = {
  label: "Classification",
  about: "One class for each row.",
  order: 1,
  hasMap: true,
  chooses: "class",
  headline: ({ label }) => label,
  Answer: Probabilities,
  sections: {
    Confusion,
    Curves,
    Reliability: (props) => <Reliability {...props} subject="the likeliest class" />,
    ClassTable,
  },
  facts: (_, example) => answerFacts(example),
};
