/** Shows the Design tab with no layer selected: the model, or the open block. */

import { ActionIcon, Anchor, Button, Group, MultiSelect, Stack, Text } from "@mantine/core";
import { IconTrash } from "@tabler/icons-react";
import { Link } from "wouter";
import { usesOf } from "../../document/blocks";
import { blocksOf, outputsOf } from "../../document/graph";
import { counted } from "../../shell/format";
import { Empty, Failure } from "../../shell/states";
import { blockNameFault } from "../actions/grouping";
import { outputsToChoose } from "../actions/linking";
import { Problems } from "../Problems";
import { useCheck } from "../report";
import { useGraph, useScope, useSession } from "../session";
import { useWorkspace } from "../workspace";
import { Args } from "./Args";
import { showCheckpointNames } from "./CheckpointNames";
import { Costs } from "./Costs";
import { NameInput } from "./NameInput";

export function Overview() {
  const { body, block } = useScope();
  const { report, findings, error, retry } = useCheck();
  if (body.layers.length === 0) {
    return <Empty title="No layers yet">Add one from the palette, and its settings appear here.</Empty>;
  }
  const problems = block
    ? [...findings.values()].flatMap((found) => found.problems)
    : (report?.problems ?? []);
  return (
    <Stack gap="md">
      {block ? <BlockHeading block={block} /> : <ModelHeading />}
      {error && (
        <Failure title="The model could not be checked" error={error}>
          <Button variant="default" onClick={retry}>
            Try again
          </Button>
        </Failure>
      )}
      <Problems problems={problems} locate />
      <Args />
      <Outputs />
      {report && <Costs />}
      {!block && <UnusedBlocks />}
      {report?.valid && !block && (
        <Button component={Link} href="/train" variant="light">
          Set up training
        </Button>
      )}
    </Stack>
  );
}

function ModelHeading() {
  const { layers } = useGraph();
  const { report } = useCheck();
  return (
    <div>
      <Text component="h2" fw={600} className="figures">
        {counted(layers.length, "layer")}
        {report?.valid && `, ${counted(report.parameter_count, "parameter")}`}
      </Text>
      <Text size="xs" c="dimmed">
        Select a layer to edit it, or see the{" "}
        <Anchor
          component="button"
          type="button"
          inherit
          underline="always"
          onClick={() => showCheckpointNames(report)}
        >
          names in the checkpoint
        </Anchor>
        .
      </Text>
    </div>
  );
}

function BlockHeading({ block }: { block: string }) {
  const workspace = useWorkspace();
  const uses = usesOf(useGraph(), block);
  return (
    <NameInput
      label="Block name"
      description={`Its Inputs are its ports. ${uses > 1 ? `A change in here changes all ${uses} layers that use it.` : "One layer uses it."}`}
      current={block}
      faultOf={(name) => blockNameFault(workspace, name)}
      onRename={(to) => workspace.session.edit({ kind: "renameBlock", type: block, to })}
    />
  );
}

function Outputs() {
  const workspace = useWorkspace();
  const { body } = useScope();
  const choices = body.layers.toReversed().flatMap((layer) => outputsToChoose(workspace, layer));
  return (
    <Stack gap={6}>
      <h3 className="eyebrow">Output layers</h3>
      <MultiSelect
        aria-label="Output layers"
        searchable
        comboboxProps={{ keepMounted: false }}
        data={choices}
        value={[...new Set(outputsOf(body))]}
        onChange={(outputs) => workspace.session.edit({ kind: "setOutputs", outputs })}
      />
    </Stack>
  );
}

/** Lists the blocks that have outlived their last use, which can be taken from the palette again. */
function UnusedBlocks() {
  const [session, graph] = [useSession(), useGraph()];
  const unused = blocksOf(graph).filter(([type]) => usesOf(graph, type) === 0);
  if (unused.length === 0) return null;
  return (
    <Stack gap={2}>
      <h3 className="eyebrow">Blocks that no layer uses</h3>
      {unused.map(([type]) => (
        <Group key={type} wrap="nowrap">
          <Text size="sm" flex={1} truncate>
            {type}
          </Text>
          <ActionIcon
            aria-label={`Remove the block ${type}`}
            onClick={() => session.edit({ kind: "removeBlock", type })}
          >
            <IconTrash size={15} />
          </ActionIcon>
        </Group>
      ))}
    </Stack>
  );
}
