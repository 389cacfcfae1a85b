import type { Checkpoint, Signature } from "../api/types";
import { SettingField } from "../shell/SettingField";
import { taskView } from "../tasks/registry";

export interface ScoringProps {
  checkpoint: Checkpoint;
  signature: Signature;
}

interface ThresholdProps {
  signature: Signature;
  value: number | undefined;
  onChange: (value: number | undefined) => void;
}

/** Shows a field for the threshold, only where a probability becomes a yes or a no. */
export function Threshold({ signature: { targets }, value, onChange }: ThresholdProps) {
  const deciding = targets.filter(
    ({ task, positive }) => taskView(task).chooses === "label" || positive != null,
  );
  const [first] = deciding;
  if (!first) return null;
  const answers = deciding.map(({ positive }) => (positive == null ? "with a label" : `\`${positive}\``));
  const schema = {
    type: "number",
    minimum: 0,
    maximum: 1,
    description: `The probability from which it answers ${[...new Set(answers)].join(" or ")}.`,
  };
  const isShared =
    first.threshold != null && deciding.every(({ threshold }) => threshold === first.threshold);
  return (
    <SettingField
      label="Threshold"
      schema={schema}
      placeholder={isShared ? String(first.threshold) : "Each has its own"}
      value={value}
      onChange={onChange}
    />
  );
}
