import { loneValue, Values } from "../../checkpoints/Answer";
import { answerFacts } from "../../evaluations/parts";
import { Residuals } from "../../evaluations/Residuals";
import { formatNumber } from "../../shell/format";
import type { TaskView } from "../registry";

export const view: TaskView = {
  label: "Regression",
  about: "A number, or several.",
  order: 2,
  takesSeveral: true,
  suitsBackbone: true,
  headline: loneValue,
  Answer: (props) => <Values {...props} nameOf={(index) => props.target.columns[index]} />,
  sections: { Residuals },
  facts({ columns }, example) {
    if (columns.length < 2) return [...answerFacts(example), ["Error", formatNumber(example.error)]];
    const at = (values: unknown, place: number) => formatNumber((values as number[])[place] ?? 0);
    return columns.map((name, place) => [
      name,
      `${at(example.actual, place)}, predicted as ${at(example.predicted, place)}`,
    ]);
  },
};
