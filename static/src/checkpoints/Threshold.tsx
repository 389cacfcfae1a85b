import type { Checkpoint, Signature } from "../api/types";
import { SettingField } from "../shell/SettingField";

export interface ScoringProps {
  checkpoint: Checkpoint;
  signature: Signature;
}

interface ThresholdProps {
  signature: Signature;
  value: number | undefined;
  onChange: (value: number | undefined) => void;
}

/** Shown only where a probability becomes a yes or a no. */
export function Threshold({ signature: { targets }, value, onChange }: ThresholdProps) {
  const decides = targets.some(
    ({ task, classes }) => task === "multilabel" || (task === "classification" && classes?.length === 2),
  );
  const schema = {
    type: "number",
    minimum: 0,
    maximum: 1,
    default: 0.5,
    description: "The probability from which it answers yes.",
  };
  return decides && <SettingField label="Threshold" schema={schema} value={value} onChange={onChange} />;
}
