import { Checkbox, SimpleGrid } from "@mantine/core";
import type { Layer } from "../../document/graph";
import { DEFAULT_RANK, isAdaptable, type Lora, loraAround, loraOf } from "../../document/lora";
import { Message } from "../../shell/Message";
import { COUNT, SettingField, withSetting } from "../../shell/SettingField";
import { useGraph, useScope, useSession } from "../session";

const MEANING = "Freezes its weights, and trains a small change to them that exports merge in.";

export function LoraFields({ layer }: { layer: Layer }) {
  const session = useSession();
  const [graph, scope] = [useGraph(), useScope()];
  const lora = loraOf(layer);
  if (!lora && !isAdaptable(graph, layer)) return null;
  const holder = lora ? undefined : loraAround(scope);
  const set = (lora: Lora | undefined, key?: string) =>
    session.edit({ kind: "setLora", name: layer.name, lora }, key && `${scope.path} ${layer.name} ${key}`);
  const rank = lora?.rank ?? DEFAULT_RANK;
  return (
    <>
      <Checkbox
        label="LoRA"
        description={<Message text={holder ? `With all of \`${holder.path}\`. Change it there.` : MEANING} />}
        checked={!!holder || !!lora}
        disabled={!!holder}
        onChange={({ target }) => set(target.checked ? { rank } : undefined)}
      />
      {lora && (
        <SimpleGrid cols={2} spacing="sm">
          <SettingField<number>
            label="Rank"
            schema={{ ...COUNT, maximum: 1024, default: DEFAULT_RANK, description: "Higher learns more." }}
            value={lora.rank}
            onChange={(value) => set(withSetting(lora, "rank", value), "rank")}
          />
          <SettingField<number>
            label="Alpha"
            schema={{
              type: "number",
              exclusiveMinimum: 0,
              default: 2 * rank,
              description: "Scales the change.",
            }}
            value={lora.alpha}
            onChange={(value) => set(withSetting(lora, "alpha", value), "alpha")}
          />
        </SimpleGrid>
      )}
    </>
  );
}
