import { Slider, Stack } from "@mantine/core";
import type { Checkpoint, Signature } from "../api/types";
import { SettingField } from "../shell/SettingField";
import { taskView } from "../tasks/registry";

export const THRESHOLD_SLIDER = {
  size: "sm",
  thumbLabel: "Threshold",
  label: null,
  min: 0,
  max: 1,
  step: 0.01,
};

export interface ScoringProps {
  checkpoint: Checkpoint;
  signature: Signature;
}

interface ThresholdProps {
  signature: Signature;
  value: number | undefined;
  onChange: (value: number | undefined) => void;
}

/** Shows a field for the threshold, only where a probability or a score becomes a yes or a no. */
export function Threshold({ signature: { targets }, value, onChange }: ThresholdProps) {
  const deciding = targets.filter(
    ({ task, positive }) =>
      taskView(task).chooses === "label" || positive != null || taskView(task).thresholdMeans,
  );
  const [first] = deciding;
  if (!first) return null;
  const answers = deciding.map(({ positive }) => (positive == null ? "with a label" : `\`${positive}\``));
  const { thresholdMeans } = taskView(first.task);
  const schema = {
    type: "number",
    minimum: 0,
    maximum: 1,
    description:
      thresholdMeans ?? `The probability from which it answers ${[...new Set(answers)].join(" or ")}.`,
  };
  const isShared =
    first.threshold != null && deciding.every(({ threshold }) => threshold === first.threshold);
  const field = (
    <SettingField
      label="Threshold"
      schema={schema}
      placeholder={isShared ? String(first.threshold) : "Each has its own"}
      value={value}
      onChange={onChange}
    />
  );
  if (!thresholdMeans) return field;
  return (
    <Stack gap={6}>
      {field}
      <Slider {...THRESHOLD_SLIDER} value={value ?? first.threshold ?? 0} onChange={onChange} />
    </Stack>
  );
}
