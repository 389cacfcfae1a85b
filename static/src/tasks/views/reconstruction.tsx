import { Text } from "@mantine/core";
import { AnswerImage } from "../../checkpoints/Answer";
import { Cell } from "../../data/Cell";
import { formatNumber } from "../../shell/format";
import type { TaskView } from "../registry";

export const view: TaskView = {
  label: "Reconstruction",
  about: "The input itself, to find unusual rows.",
  order: 5,
  hasNoTarget: true,
  headline: ({ error }) => (error === undefined ? undefined : `Reconstruction error ${formatNumber(error)}`),
  Answer: ({ prediction: { value, image }, isBrief }) => (
    <>
      {!isBrief && (
        <Text size="xs" c="dimmed">
          It is high for an input that is unlike the training ones.
        </Text>
      )}
      {Array.isArray(value) && (
        <Text size="xs">
          <Cell value={value} />
        </Text>
      )}
      <AnswerImage alt="The reconstruction" image={image} />
    </>
  ),
  drawings: { actual: "Input", predicted: "Reconstruction", difference: "Difference" },
};
