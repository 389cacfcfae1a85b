import { ActionIcon, Group, SimpleGrid, Stack, Table, Text, TextInput, Tooltip } from "@mantine/core";
import { IconTrash } from "@tabler/icons-react";
import { useState } from "react";
import { isStandIn, type Layer, nameFault } from "../../document/graph";
import type { Schema } from "../../document/values";
import { formatShape } from "../../shell/format";
import { BLOCK_FAMILY, type Kind, useKinds } from "../catalogue";
import { FamilyIcon } from "../FamilyIcon";
import { Problems } from "../Problems";
import { type Findings, NO_FINDINGS, useCheck } from "../report";
import { useGraph, useSession } from "../session";
import { ValueField } from "./ValueField";
import { InputFields, OutputButtons, ShareField } from "./Wiring";

const REPEAT: Schema = { type: "integer", title: "Repeat", description: "How many copies to chain." };

const STAND_IN: Schema = {
  type: "array",
  title: "Stand-in shape",
  description: "Used until data is chosen.",
};

interface FormProps {
  layer: Layer;
  onRename: (to: string) => void;
}

export function LayerForm({ layer, onRename }: FormProps) {
  const session = useSession();
  const kind = useKinds().get(layer.type);
  const findings = useCheck().findings.get(layer.name) ?? NO_FINDINGS;
  return (
    <Stack gap="sm">
      <div>
        <Group gap={8} wrap="nowrap">
          <FamilyIcon family={kind?.family} />
          <Text component="h2" fw={600} flex={1} truncate>
            {layer.type}
          </Text>
          <Tooltip label="Remove layer">
            <ActionIcon
              aria-label="Remove layer"
              onClick={() => session.edit({ kind: "remove", names: [layer.name], links: [] })}
            >
              <IconTrash size={15} />
            </ActionIcon>
          </Tooltip>
        </Group>
        <Text size="xs" c="dimmed">
          {kind?.summary}
        </Text>
      </div>
      <SimpleGrid cols={kind?.max_inputs === 0 ? 1 : 2} spacing="sm">
        <NameField layer={layer} onRename={onRename} />
        {kind?.max_inputs !== 0 && <InputFields layer={layer} kind={kind} />}
        <Settings layer={layer} kind={kind} />
        {layer.type === "Input" && <StandInShape layer={layer} />}
        <ShareField layer={layer} />
      </SimpleGrid>
      <Problems problems={findings.problems} />
      <Tensors findings={findings} />
      {kind?.max_inputs !== 0 && <OutputButtons name={layer.name} />}
    </Stack>
  );
}

function NameField({ layer, onRename }: FormProps) {
  const [typed, setTyped] = useState(layer.name);
  const to = typed.trim();
  const fault = nameFault(useGraph(), layer.name, to);
  function commit() {
    if (!fault && to !== layer.name) onRename(to);
  }
  return (
    <TextInput
      label="Name"
      spellCheck={false}
      value={typed}
      error={fault}
      onChange={(event) => setTyped(event.target.value)}
      onBlur={commit}
      onKeyDown={(event) => event.key === "Enter" && commit()}
    />
  );
}

/** A template's Input has no shape of its own, so that it adapts to data. */
function StandInShape({ layer }: { layer: Layer }) {
  const session = useSession();
  const key = `${layer.name}_shape`;
  const shape = useGraph().args?.[key];
  if (shape === undefined || layer.config?.shape != null) return null;
  return (
    <ValueField
      name={key}
      schema={STAND_IN}
      value={shape}
      onChange={(value) => value !== undefined && session.edit({ kind: "setArg", key, value }, `$${key}`)}
    />
  );
}

/** One field for each property of the layer's schema, and one for each stray key so that it can be cleared. */
function Settings({ layer, kind }: { layer: Layer; kind: Kind | undefined }) {
  const session = useSession();
  const graph = useGraph();
  const args = Object.entries(graph.args ?? {}).filter(([arg]) => !isStandIn(graph, arg));
  const { name } = layer;
  const config = layer.config ?? {};
  const { properties = {}, required = [] } = kind?.config ?? {};
  const stray: Schema = {
    type: "string",
    description: `${layer.type} has no such setting. Clear it to remove it.`,
  };
  function configure(key: string, value: unknown) {
    const gesture = `${name}.${key}`;
    // The size so far becomes the stand-in, so that the shapes below stay known until there is data.
    if (value === "$vocabulary" && graph.args?.vocabulary === undefined && typeof config[key] === "number")
      session.edit({ kind: "setArg", key: "vocabulary", value: config[key] }, gesture);
    session.edit({ kind: "configure", name, key, value }, gesture);
  }
  return (
    <>
      {Object.keys({ ...properties, ...(kind && config) }).map((key) => (
        <ValueField
          key={key}
          name={key}
          schema={properties[key] ?? stray}
          required={required.includes(key)}
          args={args}
          value={config[key]}
          onChange={(value) => configure(key, value)}
        />
      ))}
      {(kind?.family === BLOCK_FAMILY || layer.repeat != null) && (
        <ValueField
          name="repeat"
          schema={REPEAT}
          args={args}
          value={layer.repeat}
          onChange={(value) => session.edit({ kind: "setRepeat", name, value }, `${name} repeat`)}
        />
      )}
    </>
  );
}

function Tensors({ findings: { shapes, parameters } }: { findings: Findings }) {
  if (!shapes) return null;
  const outputs = shapes.map((shape, index) => [
    shapes.length > 1 ? `Output ${index}` : "Output",
    formatShape(shape),
  ]);
  const rows = parameters.map(({ name, shape, trainable }) => [
    trainable ? name : `${name} (not trained)`,
    formatShape(shape),
  ]);
  return (
    <Table className="figures" fz="xs" horizontalSpacing={0} verticalSpacing={4} aria-label="Shapes">
      <Table.Tbody>
        {[...outputs, ...rows].map(([name, shape]) => (
          <Table.Tr key={name}>
            <Table.Td c="dimmed">{name}</Table.Td>
            <Table.Td ta="right">{shape}</Table.Td>
          </Table.Tr>
        ))}
      </Table.Tbody>
    </Table>
  );
}
