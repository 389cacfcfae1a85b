import { Button } from "@mantine/core";
import { useState } from "react";
import type { Layer } from "../../document/graph";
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
  if (others.length === 0) return <OneLayer layer={layer} />;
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

/** Each layer gets a fresh form, but a renamed one keeps its own, and with it the focus. */
function OneLayer({ layer }: { layer: Layer }) {
  const session = useSession();
  const [form, setForm] = useState({ name: layer.name, key: 0 });
  if (form.name !== layer.name) setForm({ name: layer.name, key: form.key + 1 });
  function rename(to: string) {
    setForm({ ...form, name: to });
    session.edit({ kind: "rename", name: layer.name, to });
    session.select([to]);
  }
  return <LayerForm key={form.key} layer={layer} onRename={rename} />;
}
