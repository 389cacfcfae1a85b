/** Leads a proposal with the backbone that will do best, and fetches and opens it in one click. */

import { Select, Text } from "@mantine/core";
import { IconArrowRight } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import type { Recommendation, SuggestionRequest } from "../api/types";
import { ActionButton } from "../shell/Form";
import { formatBytes } from "../shell/format";
import { Loaded } from "../shell/states";
import { type Start, useFetching } from "./fetching";
import { type Backbone, backbonesQuery, factsOf } from "./starting";

export type Tuning = NonNullable<SuggestionRequest["tuning"]>;

const LABELS: Record<Tuning, string> = {
  frozen: "Only a new head",
  last_layers: "The last layers",
  whole: "The whole model",
  lora: "LoRA adapters",
};
const AUTOMATIC = "automatic";

export const TUNINGS = Object.keys(LABELS) as Tuning[];

interface TuningFieldProps {
  asked?: Tuning | null;
  /** Is the one that the suggestion has, whether or not it was asked for. */
  used: Tuning;
  hasNewHead: boolean;
  onChange: (tuning?: Tuning) => void;
}

export function TuningField({ asked, used, hasNewHead, onChange }: TuningFieldProps) {
  const choices = [
    { value: AUTOMATIC, label: asked ? "Automatic" : `${LABELS[used]} (automatic)` },
    ...TUNINGS.filter((each) => hasNewHead || each !== "frozen").map((value) => ({
      value,
      label: LABELS[value],
    })),
  ];
  return (
    <Select
      label="What trains"
      allowDeselect={false}
      data={choices}
      value={asked ?? AUTOMATIC}
      onChange={(chosen) => onChange(TUNINGS.find((each) => each === chosen))}
    />
  );
}

export function StartRecommended({ recommended, onReady }: { recommended: Recommendation; onReady: Start }) {
  return (
    <Loaded query={useQuery(backbonesQuery)} what="the pretrained networks">
      {(backbones) =>
        backbones
          .filter(({ name }) => name === recommended.backbone)
          .map((one) => <StartButton key={one.name} backbone={one} onReady={onReady} />)
      }
    </Loaded>
  );
}

function StartButton({ backbone, onReady }: { backbone: Backbone; onReady: Start }) {
  const { choose, isBusy, state } = useFetching(backbone, onReady);
  const isHere = backbone.status === "ready";
  return (
    <>
      <ActionButton size="sm" rightSection={<IconArrowRight size={14} />} loading={isBusy} onClick={choose}>
        {isHere ? "Start from it" : `Download ${formatBytes(backbone.download_bytes)} and start`}
      </ActionButton>
      {state}
      <Text size="xs" c="dimmed">
        {factsOf(backbone)}
      </Text>
      {!isHere && (
        <Text size="xs" c="dimmed" style={{ overflowWrap: "anywhere" }}>
          It downloads {backbone.repository} from Hugging Face, once. Your data stays here.
        </Text>
      )}
    </>
  );
}
