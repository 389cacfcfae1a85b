/** Asks how much training a suggested job may take, and says how long each choice will. */

import { SegmentedControl, Text } from "@mantine/core";
import type { SuggestionRequest } from "../api/types";
import { formatDuration, titleOf } from "../shell/format";

export type Effort = NonNullable<SuggestionRequest["effort"]>;

export const EFFORTS: Effort[] = ["quick", "good", "best"];

interface EffortFieldProps {
  effort: Effort;
  seconds: Partial<Record<Effort, number>>;
  onChange: (effort: Effort) => void;
}

export function EffortField({ effort, seconds, onChange }: EffortFieldProps) {
  const choices = EFFORTS.map((value) => ({
    value,
    label: (
      <>
        {titleOf(value)}
        <Text span display="block" size="xs" c="dimmed">
          about {formatDuration(seconds[value] ?? 0)}
        </Text>
      </>
    ),
  }));
  return (
    <SegmentedControl
      aria-label="Effort"
      title="How long it trains on this machine’s CPU"
      fullWidth
      size="xs"
      data={choices}
      value={effort}
      onChange={(chosen) => onChange(chosen as Effort)}
    />
  );
}
