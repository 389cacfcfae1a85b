import { IconAlertCircleFilled, IconAlertTriangle, IconDatabase } from "@tabler/icons-react";
import type { toneOf } from "./findings";

const TONES = {
  error: { Icon: IconAlertCircleFilled, label: "Error" },
  warning: { Icon: IconAlertTriangle, label: "Warning" },
  hint: { Icon: IconDatabase, label: "Hint" },
};

/** Tells errors from warnings by more than their colour. */
export function ToneIcon({ tone }: { tone: ReturnType<typeof toneOf> }) {
  const { Icon, label } = TONES[tone];
  return <Icon className="tone-icon" size={13} role="img" aria-label={label} />;
}
