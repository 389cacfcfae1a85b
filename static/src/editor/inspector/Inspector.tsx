import "./inspector.css";

import { Button, Stack, Text } from "@mantine/core";
import { useState } from "react";
import type { Layer } from "../../document/graph";
import { counted } from "../../shell/format";
import { hasWeights } from "../../training/setup";
import { focusCanvas } from "../canvas/view";
import { COMMANDS, type CommandId, isAvailable } from "../commands/commands";
import { Keys } from "../commands/Keys";
import { MEASURES } from "../findings";
import { useCheck } from "../report";
import { useScope, useSession, useSessionState } from "../session";
import { useWorkspace } from "../workspace";
import { LayerForm } from "./LayerForm";
import { Overview } from "./Overview";

const FOR_SEVERAL: CommandId[] = ["group", "repeat", "freeze", "duplicate", "twin", "copy", "remove"];

export function Inspector() {
  const session = useSession();
  const { path } = useScope();
  useSessionState((state) => state.selection);
  const layers = session.selected;
  if (!layers[0]) return <Overview key={path} />;
  return layers.length === 1 ? <OneLayer key={path} layer={layers[0]} /> : <Several layers={layers} />;
}

/** Shows one layer's form. Each layer gets a fresh one, but a renamed layer keeps its own, and with it the focus. */
function OneLayer({ layer }: { layer: Layer }) {
  const session = useSession();
  const [form, setForm] = useState({ name: layer.name, key: 0 });
  if (form.name !== layer.name) setForm({ name: layer.name, key: form.key + 1 });
  function rename(to: string) {
    setForm({ ...form, name: to });
    session.edit({ kind: "rename", name: layer.name, to, keepsWeights: hasWeights(session.model) });
    session.select([to]);
  }
  return <LayerForm key={form.key} layer={layer} onRename={rename} />;
}

function Several({ layers }: { layers: Layer[] }) {
  const workspace = useWorkspace();
  const { findings } = useCheck();
  const totals = (["parameters", "multiplyAdds"] as const).map((measure) =>
    MEASURES[measure].format(
      layers.reduce((sum, { name }) => sum + (findings.get(name)?.costs[measure] ?? 0), 0),
    ),
  );
  return (
    <Stack gap={2}>
      <Text component="h2" fw={600}>
        {counted(layers.length, "layer")} selected
      </Text>
      <Text size="xs" c="dimmed" mb="xs" className="figures">
        {totals.join(", ")}
      </Text>
      {FOR_SEVERAL.map((id) => COMMANDS[id]).map((command) => (
        <Button
          key={command.label}
          className="for-several"
          variant="subtle"
          color="gray"
          disabled={!isAvailable(workspace, command)}
          leftSection={<command.Icon className="family-icon" size={15} />}
          rightSection={command.keys && <Keys keys={command.keys[0]} />}
          onClick={() => {
            focusCanvas();
            command.run(workspace);
          }}
        >
          {command.label}
        </Button>
      ))}
    </Stack>
  );
}
