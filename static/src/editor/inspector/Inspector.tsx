import { Button } from "@mantine/core";
import { counted } from "../../shell/format";
import { Empty } from "../../shell/states";
import { useGraph, useSession, useSessionState } from "../session";
import { LayerForm } from "./LayerForm";
import { ModelSummary } from "./ModelSummary";

export function Inspector() {
  const session = useSession();
  const selection = useSessionState((state) => state.selection);
  const [layer, ...others] = useGraph().layers.filter(({ name }) => selection.includes(name));
  if (!layer) return <ModelSummary />;
  if (others.length === 0) return <LayerForm key={layer.name} layer={layer} />;
  const remove = (
    <Button variant="default" onClick={() => session.edit({ kind: "remove", names: selection, links: [] })}>
      Remove them
    </Button>
  );
  return (
    <Empty title={`${counted(others.length + 1, "layer")} selected`} actions={remove}>
      Drag them together, or select one alone to edit it.
    </Empty>
  );
}
