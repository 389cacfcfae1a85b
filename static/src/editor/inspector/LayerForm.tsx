import { ActionIcon, Button, Group, Menu, SimpleGrid, Stack, Text, Tooltip } from "@mantine/core";
import { IconArrowsDiagonal, IconDots, IconTrash } from "@tabler/icons-react";
import { memo } from "react";
import { isStandIn, type Layer, nameFault, own } from "../../document/graph";
import { fits, formatValue, type Schema } from "../../document/values";
import { Marked, MarkToggle } from "../../sweeps/form/CanvasMarks";
import { markableSetting, markableType } from "../../sweeps/form/marking";
import { removeSelection } from "../actions/adding";
import { openBlock } from "../actions/grouping";
import { BLOCK_FAMILY, type Kind, useKinds } from "../catalogue";
import { CommandItems } from "../commands/CommandItems";
import { FamilyIcon } from "../FamilyIcon";
import { NO_FINDINGS } from "../findings";
import { Problems } from "../Problems";
import { useCheck } from "../report";
import { useGraph, useScope, useSession } from "../session";
import { useWorkspace } from "../workspace";
import { LayerTensors } from "./CheckpointNames";
import { FrozenField } from "./FrozenField";
import { LoraFields } from "./LoraFields";
import { NameInput } from "./NameInput";
import { extraction, type Setting, settingsOf } from "./settings";
import { type Offer, ValueField } from "./ValueField";
import { InputFields, OutputButtons, ShareField } from "./Wiring";

const STAND_IN: Schema = {
  type: "array",
  title: "Stand-in shape",
  description: "Used until data is chosen.",
};

const FROM_DATA: Record<string, string> = {
  outputs: "One for each class or target in the data",
  vocabulary: "One for each token in the data",
};

export function LayerForm({ layer, onRename }: { layer: Layer; onRename: (to: string) => void }) {
  const { body } = useScope();
  const kind = useKinds(useGraph()).of(layer);
  const reads = kind?.max_inputs !== 0;
  return (
    <Stack gap="sm">
      <Heading layer={layer} kind={kind} />
      <SimpleGrid cols={reads ? 2 : 1} spacing="sm">
        <NameInput
          label="Name"
          wrapperProps={{ "data-field": "name" }}
          current={layer.name}
          faultOf={(name) => nameFault(body, layer.name, name)}
          onRename={onRename}
        />
        {reads && <InputFields layer={layer} kind={kind} />}
        <Settings layer={layer} kind={kind} />
        {layer.type === "Input" && <StandInShape layer={layer} />}
        <ShareField layer={layer} />
      </SimpleGrid>
      <Searched layer={layer} kind={kind} />
      <FrozenField layer={layer} />
      <LoraFields layer={layer} />
      <Reported layer={layer} />
      {reads && <OutputButtons layer={layer} />}
    </Stack>
  );
}

function Heading({ layer, kind }: { layer: Layer; kind: Kind | undefined }) {
  const workspace = useWorkspace();
  return (
    <div>
      <Group gap={4} wrap="nowrap">
        <FamilyIcon family={kind?.family} />
        <Text component="h2" fw={600} flex={1} ml={4} truncate>
          {layer.type}
        </Text>
        {kind?.family === BLOCK_FAMILY && (
          <Button
            variant="light"
            size="compact-xs"
            rightSection={<IconArrowsDiagonal size={12} />}
            onClick={() => openBlock(workspace, layer.name)}
          >
            Open the block
          </Button>
        )}
        <MarkToggle markable={markableType(workspace, layer, kind)} />
        <Actions />
      </Group>
      <Text size="xs" c="dimmed">
        {kind?.summary}
      </Text>
    </div>
  );
}

const Actions = memo(function Actions() {
  const workspace = useWorkspace();
  return (
    <>
      <Tooltip label="Remove layer">
        <ActionIcon aria-label="Remove layer" onClick={() => removeSelection(workspace)}>
          <IconTrash size={15} />
        </ActionIcon>
      </Tooltip>
      <Menu returnFocus={false}>
        <Menu.Target>
          <ActionIcon aria-label="Actions for this layer">
            <IconDots size={15} />
          </ActionIcon>
        </Menu.Target>
        <Menu.Dropdown>
          <CommandItems
            hidesUnavailable
            groups={[
              ["retype", "duplicate", "twin"],
              ["group", "ungroup", "repeat"],
            ]}
          />
        </Menu.Dropdown>
      </Menu>
    </>
  );
});

/** Reads the report apart from the form, so that a new one leaves the fields alone. */
function Reported({ layer }: { layer: Layer }) {
  const findings = useCheck().findings.get(layer.name) ?? NO_FINDINGS;
  return (
    <>
      <Problems problems={findings.problems} />
      <LayerTensors layer={layer} findings={findings} />
    </>
  );
}

function Searched({ layer, kind }: { layer: Layer; kind: Kind | undefined }) {
  const workspace = useWorkspace();
  const settings = settingsOf(layer, kind).map((setting) => markableSetting(workspace, layer, setting));
  return <Marked paths={[markableType(workspace, layer, kind), ...settings].map((one) => one?.path)} />;
}

/** Shows the stand-in shape of a template's Input, which has none of its own so that it adapts to data. */
function StandInShape({ layer }: { layer: Layer }) {
  const session = useSession();
  const key = `${layer.name}_shape`;
  const shape = own(useScope().body.args, key);
  if (shape === undefined || layer.config?.shape != null) return null;
  return (
    <ValueField
      name={key}
      schema={STAND_IN}
      value={shape}
      keepsValue
      onChange={(value) => session.edit({ kind: "setArg", key, value }, `$${key}`)}
    />
  );
}

function Settings({ layer, kind }: { layer: Layer; kind: Kind | undefined }) {
  const workspace = useWorkspace();
  const { session } = workspace;
  const [graph, { body, block, path }] = [useGraph(), useScope()];
  const args = Object.entries({ ...graph.args, ...body.args }).filter(([arg]) => !isStandIn(graph, arg));

  function offersFor({ key, schema }: Setting): Offer[] {
    const fromData = own(kind?.from_data, key);
    const named = args
      .filter(([, value]) => fits(value, schema))
      .map(([arg, value]) => ({
        value: `$${arg}`,
        note:
          block && own(body.args, arg) !== undefined
            ? `The block’s argument, by default ${formatValue(value)}`
            : `The model’s argument, now ${formatValue(value)}`,
      }));
    return [...(fromData ? [{ value: `$${fromData}`, note: FROM_DATA[fromData] ?? "" }] : []), ...named];
  }

  function change({ key, value: old, edit }: Setting, value: unknown) {
    // The size so far becomes the stand-in, so that the shapes below stay known until there is data.
    const arg = Object.keys(FROM_DATA).find((name) => value === `$${name}`);
    const standsIn = arg && !block && own(graph.args, arg) === undefined && typeof old === "number";
    session.edit(
      standsIn ? [{ kind: "setArg", key: arg, value: old }, edit(value)] : edit(value),
      `${path} ${layer.name} ${key}`,
    );
  }

  return settingsOf(layer, kind).map((setting) => (
    <ValueField
      key={setting.key}
      name={setting.key}
      schema={setting.schema}
      required={setting.isRequired}
      offers={offersFor(setting)}
      value={setting.value}
      corner={<MarkToggle markable={markableSetting(workspace, layer, setting)} />}
      onChange={(value) => change(setting, value)}
      onExtract={extraction(workspace, setting)}
    />
  ));
}
