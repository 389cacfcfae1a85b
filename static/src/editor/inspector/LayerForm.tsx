import {
  ActionIcon,
  Button,
  Group,
  MultiSelect,
  Select,
  SimpleGrid,
  Stack,
  Table,
  Text,
  TextInput,
  Tooltip,
} from "@mantine/core";
import { IconTrash } from "@tabler/icons-react";
import { useState } from "react";
import { downstreamOf, inputsOf, isStandIn, type Layer, nameFault, outputLayers } from "../../document/graph";
import type { Schema } from "../../document/values";
import { formatShape } from "../../shell/format";
import { BLOCK_FAMILY, type Kind, useKinds } from "../catalogue";
import { FamilyIcon } from "../FamilyIcon";
import { Problems } from "../Problems";
import { type Findings, NO_FINDINGS, useCheck } from "../report";
import { useGraph, useSession } from "../session";
import { ValueField } from "./ValueField";

const REPEAT: Schema = { type: "integer", title: "Repeat", description: "How many copies to chain." };

interface FormProps {
  layer: Layer;
  onRename: (to: string) => void;
}

export function LayerForm({ layer, onRename }: FormProps) {
  const session = useSession();
  const kind = useKinds().get(layer.type);
  const findings = useCheck().findings.get(layer.name) ?? NO_FINDINGS;
  const isOutput = outputLayers(useGraph()).includes(layer.name);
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
        {kind?.max_inputs !== 0 && <InputsField layer={layer} single={kind?.max_inputs === 1} />}
        <Settings layer={layer} kind={kind} />
      </SimpleGrid>
      <Problems problems={findings.problems} />
      <Tensors findings={findings} />
      {!isOutput && kind?.max_inputs !== 0 && (
        <Button variant="default" onClick={() => session.edit({ kind: "setOutput", name: layer.name })}>
          Make this the model’s output
        </Button>
      )}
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

function InputsField({ layer, single }: { layer: Layer; single: boolean }) {
  const session = useSession();
  const graph = useGraph();
  const inputs = [...new Set(inputsOf(graph, layer))];
  const later = downstreamOf(graph, layer.name);
  const earlier = graph.layers.map(({ name }) => name).filter((name) => !later.has(name));
  const shared = {
    data: [...new Set([...earlier, ...inputs])],
    placeholder: inputs.length > 0 ? undefined : "Not connected",
  };
  const set = (chosen: string[]) => session.edit({ kind: "setInputs", name: layer.name, inputs: chosen });
  return single && inputs.length <= 1 ? (
    <Select
      {...shared}
      label="Input"
      value={inputs[0] ?? null}
      onChange={(input) => set(input ? [input] : [])}
    />
  ) : (
    <MultiSelect {...shared} label="Inputs" value={inputs} onChange={set} />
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
          onChange={(value) => session.edit({ kind: "configure", name, key, value }, `${name}.${key}`)}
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
  const rows = parameters.map(({ name, shape, trainable }) => [
    trainable ? name : `${name} (not trained)`,
    formatShape(shape),
  ]);
  return (
    <Table className="figures" fz="xs" horizontalSpacing={0} verticalSpacing={4} aria-label="Shapes">
      <Table.Tbody>
        {[["Output", shapes.map(formatShape).join(", ")], ...rows].map(([name, shape]) => (
          <Table.Tr key={name}>
            <Table.Td c="dimmed">{name}</Table.Td>
            <Table.Td ta="right">{shape}</Table.Td>
          </Table.Tr>
        ))}
      </Table.Tbody>
    </Table>
  );
}
