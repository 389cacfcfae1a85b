import { BoxedImage, BoxLegend } from "../../boxes/BoxedImage";
import { BoxMistakes } from "../../boxes/BoxMistakes";
import { byClass, byOutcome, classLegend, describeBoxes, OUTCOMES } from "../../boxes/drawing";
import type { AnswerPartProps } from "../../checkpoints/Answer";
import { ClassTable } from "../../evaluations/ClassTable";
import type { Example } from "../../evaluations/queries";
import { counted } from "../../shell/format";
import type { TaskView } from "../registry";

function FoundObjects({ target, prediction: { boxes = [] }, image, isBrief }: AnswerPartProps) {
  const classes = target.classes ?? [];
  const legend = classLegend(boxes, classes);
  return (
    <>
      {image && (
        <BoxedImage
          fit={isBrief ? "tile" : "large"}
          alt="The image with its predicted boxes"
          src={image}
          boxes={byClass(boxes, classes)}
        />
      )}
      {boxes.length > 0 && <BoxLegend label="Objects" items={legend} />}
    </>
  );
}

function withOutcome({ actual_boxes, predicted_boxes }: Example, wanted: keyof typeof OUTCOMES) {
  return ((wanted === "false" ? predicted_boxes : actual_boxes) ?? []).filter(
    ({ outcome }) => outcome === wanted,
  );
}

export const view: TaskView = {
  label: "Detection",
  about: "A box and a class for each object in an image.",
  order: 7,
  thresholdMeans: "The score from which a box is given.",
  headline: ({ boxes }) => boxes && counted(boxes.length, "object"),
  Answer: FoundObjects,
  drawsOnImage: true,
  sections: {
    BoxMistakes,
    ClassTable: (props) => (
      <ClassTable {...props} keys={["actual", "missed", "false", "precision", "recall", "ap50", "ap"]} />
    ),
  },
  describeConditions: ({ actual, not_actual, not_predicted }) =>
    [
      actual && `Images with ${actual}`,
      not_predicted && `Missed ${not_predicted}`,
      not_actual && `False ${not_actual}`,
    ]
      .filter(Boolean)
      .join(", "),
  Image: ({ example, isLarge, ...image }) => (
    <BoxedImage
      {...image}
      fit={isLarge ? "large" : "tile"}
      size={example.image_size}
      boxes={byOutcome(example.actual_boxes ?? [], example.predicted_boxes ?? [])}
    />
  ),
  caption: (example) =>
    (["missed", "false"] as const).map((each) => `${withOutcome(example, each).length} ${each}`).join(", "),
  facts: (_, example) =>
    (["found", "missed", "false"] as const).map((outcome) => {
      const boxes = withOutcome(example, outcome);
      return [OUTCOMES[outcome].caption, boxes.length > 0 ? describeBoxes(boxes) : "None"];
    }),
};
