import { AnswerImage } from "../../checkpoints/Answer";
import { ClassTable } from "../../evaluations/ClassTable";
import { Confusion } from "../../evaluations/Confusion";
import { formatShare } from "../../shell/format";
import type { TaskView } from "../registry";

export const view: TaskView = {
  label: "Segmentation",
  about: "A class for each pixel.",
  order: 6,
  Answer: ({ prediction: { mask } }) => (
    <AnswerImage alt="The predicted mask" image={typeof mask === "string" ? { base64: mask } : mask} />
  ),
  sections: { Confusion, ClassTable },
  drawings: { actual: "Actual", predicted: "Predicted", difference: "Wrong pixels" },
  formatError: (error) => `${formatShare(error)} of pixels`,
};
