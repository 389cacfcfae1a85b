/** Tries another threshold on an evaluation, and shows what it gives. */

import { Group, Slider, Text } from "@mantine/core";
import { useState } from "react";
import { THRESHOLD_SLIDER } from "../checkpoints/Threshold";
import { formatNumber } from "../shell/format";
import { KeepThreshold } from "../updating/KeepThreshold";
import type { EvaluatedHead, Head } from "./queries";
import { useView } from "./view";

/** Returns the slider's state. Where no threshold decides the answers, it stays out of the address. */
export function useThreshold(head: Head) {
  const view = useView();
  const [dragged, setDragged] = useState<number>();
  function settle(value: number) {
    if (head.threshold === null) return;
    // The model's own threshold may lie between two stops. The nearest stands for it.
    const isOwn = value > 0 && Math.round(100 * value) === Math.round(100 * head.threshold);
    view.change({ threshold: isOwn ? null : String(value) });
    setDragged(undefined);
  }
  const tried = dragged ?? view.threshold;
  return { value: tried ?? head.threshold ?? 0.5, isOwn: tried === undefined, drag: setDragged, settle };
}

export function ThresholdSlider({ value, drag, settle }: ReturnType<typeof useThreshold>) {
  return (
    <Group gap="sm" wrap="nowrap">
      <Text size="xs" fw={500} className="figures" flex="none">
        Threshold {formatNumber(value, 3)}
      </Text>
      <Slider flex={1} {...THRESHOLD_SLIDER} value={value} onChange={drag} onChangeEnd={settle} />
    </Group>
  );
}

interface ReadingsProps {
  subject: EvaluatedHead;
  readings: Record<string, string>;
}

export function Readings({ subject: { evaluation, head }, readings }: ReadingsProps) {
  const { threshold } = useView();
  return (
    <>
      <dl className="readings figures" aria-label="At this threshold">
        {Object.entries(readings).map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
      {head.threshold !== null && evaluation.checkpoint_id !== null && (
        <KeepThreshold
          checkpointId={evaluation.checkpoint_id}
          tried={threshold ?? evaluation.threshold ?? undefined}
        />
      )}
    </>
  );
}
