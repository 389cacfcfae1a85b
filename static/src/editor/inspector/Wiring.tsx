/**
 * Shows the fields that tie a layer to others: what it reads, whose weights it uses, and whether the model
 * gives it.
 */

import { Button, Group, Select, type SelectProps } from "@mantine/core";
import { IconArrowsExchange } from "@tabler/icons-react";
import { downstreamOf, inputsOf, type Layer, outputsOf, parseReference } from "../../document/graph";
import { isLossType } from "../../document/loss";
import { titleOf } from "../../shell/format";
import { steady } from "../../shell/steady";
import { outputsToChoose, toggleOutput } from "../actions/linking";
import type { Kind } from "../catalogue";
import { useCheck } from "../report";
import { useScope, useSession } from "../session";
import { useWorkspace } from "../workspace";

const SteadySelect = steady<SelectProps>(Select);

/** Returns the outputs that the layer can read without making a loop, and whatever it reads now. */
function useSources(layer: Layer) {
  const workspace = useWorkspace();
  const graph = useScope().body;
  useCheck(); // The report says how many outputs a layer has.
  const later = downstreamOf(graph, layer.name);
  const choices = graph.layers
    .toReversed()
    .filter(({ name }) => !later.has(name))
    .flatMap((source) => outputsToChoose(workspace, source));
  const others = [...new Set(inputsOf(graph, layer))].filter((input) =>
    choices.every(({ value }) => value !== input),
  );
  return [...choices, ...others];
}

/** Shows a field for each input in order, and an empty one while the layer can take another. */
export function InputFields({ layer, kind }: { layer: Layer; kind: Kind | undefined }) {
  const session = useSession();
  const graph = useScope().body;
  const sources = useSources(layer);
  const inputs = inputsOf(graph, layer);
  const names = kind?.input_names ?? [];
  const room = Math.min(kind?.max_inputs ?? Number.POSITIVE_INFINITY, inputs.length + 1);
  const count = Math.max(inputs.length, names.length, room);
  const set = (chosen: string[]) => session.edit({ kind: "setInputs", name: layer.name, inputs: chosen });
  const label = (slot: number) =>
    names[slot] ? `${titleOf(names[slot])} input` : count > 1 ? `Input ${slot + 1}` : "Input";
  return (
    <>
      {[...Array(count).keys()].map((slot) => (
        <SteadySelect
          key={slot}
          label={label(slot)}
          placeholder={slot < (kind?.min_inputs ?? 1) ? "Not connected" : "Optional"}
          data={sources}
          searchable
          comboboxProps={{ keepMounted: false }}
          value={inputs[slot] ?? null}
          disabled={slot > inputs.length}
          clearable={count > 1}
          clearButtonProps={{ "aria-label": `Disconnect ${label(slot)}` }}
          onChange={(input) =>
            set([...inputs.slice(0, slot), ...(input ? [input] : []), ...inputs.slice(slot + 1)])
          }
        />
      ))}
      {inputs.length === 2 && (
        <Button
          variant="subtle"
          mt={22}
          leftSection={<IconArrowsExchange size={14} />}
          onClick={() => set([...inputs].reverse())}
        >
          Swap the inputs
        </Button>
      )}
    </>
  );
}

const OWN = ":own";

export function ShareField({ layer }: { layer: Layer }) {
  const session = useSession();
  const { layers } = useScope().body;
  const { findings } = useCheck();
  const shared = typeof layer.share === "string" ? [layer.share] : [];
  const owners = layers
    .filter(({ name, type, share }) => name !== layer.name && type === layer.type && share == null)
    .filter(({ name }) => findings.get(name)?.parameters.length)
    .map(({ name }) => name);
  const options = [...new Set([...owners, ...shared])];
  if (options.length === 0) return null;
  return (
    <SteadySelect
      label="Weights"
      comboboxProps={{ keepMounted: false }}
      data={[
        { value: OWN, label: "Its own" },
        ...options.map((value) => ({ value, label: `Those of ${value}` })),
      ]}
      value={shared[0] ?? OWN}
      onChange={(owner) =>
        session.edit({ kind: "share", name: layer.name, owner: owner && owner !== OWN ? owner : undefined })
      }
    />
  );
}

export function OutputButtons({ layer }: { layer: Layer }) {
  const workspace = useWorkspace();
  const { body, block } = useScope();
  const outputs = outputsOf(body);
  const others = outputs.filter((output) => parseReference(output).source !== layer.name);
  const canBeOutput = !isLossType(layer.type) || others.length < outputs.length;
  if (others.length === 0 || !canBeOutput) return null;
  return (
    <Group gap="xs">
      <Button
        variant="default"
        flex="auto"
        onClick={() => workspace.session.edit({ kind: "setOutputs", outputs: [layer.name] })}
      >
        Make this the {block ? "block" : "model"}’s output
      </Button>
      <Button variant="default" flex="auto" onClick={() => toggleOutput(workspace, layer)}>
        {others.length === outputs.length ? "Add to the outputs" : "Drop from the outputs"}
      </Button>
    </Group>
  );
}
