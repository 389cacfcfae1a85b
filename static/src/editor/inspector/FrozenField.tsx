import { Checkbox } from "@mantine/core";
import { frozenAround, isFrozen } from "../../document/freezing";
import type { Layer } from "../../document/graph";
import { loraAround, loraOf } from "../../document/lora";
import { Message } from "../../shell/Message";
import { hasWeights } from "../actions/freezing";
import { useCheck } from "../report";
import { useScope, useSession } from "../session";

export function FrozenField({ layer }: { layer: Layer }) {
  const session = useSession();
  const scope = useScope();
  const holder = frozenAround(scope);
  if (!hasWeights(useCheck(), layer)) return null;
  const except = loraOf(layer) || loraAround(scope) ? ", as with LoRA anyway. Adapters still learn" : "";
  const meaning = `Training leaves its weights as they start${scope.block ? `, in every \`${scope.block}\`` : ""}${except}.`;
  return (
    <Checkbox
      label="Frozen"
      description={
        <Message text={holder ? `With all of \`${holder.path}\`. Unfreeze that first.` : meaning} />
      }
      checked={!!holder || isFrozen(layer)}
      disabled={!!holder}
      onChange={({ target }) => session.edit({ kind: "freeze", name: layer.name, frozen: target.checked })}
    />
  );
}
