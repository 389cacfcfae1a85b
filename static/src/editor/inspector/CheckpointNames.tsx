/** Shows the names under which a checkpoint holds the model's tensors. */

import { Anchor, Table, Text, TextInput } from "@mantine/core";
import { modals } from "@mantine/modals";
import { useState } from "react";
import type { Report } from "../../api/types";
import { isRecord, type Layer } from "../../document/graph";
import { joinPath } from "../../document/scope";
import { counted, formatCount, formatShape } from "../../shell/format";
import { type Findings, type Parameter, sizeOf } from "../findings";
import { useCheck } from "../report";
import { useScope, useSession } from "../session";
import { NameInput } from "./NameInput";

const FIRST_SHOWN = 8;
const MAX_LISTED = 300;

function tensorsOf(report: Report | undefined): Parameter[] {
  return report?.layers.flatMap(({ parameters }) => parameters) ?? [];
}

/** Shows a layer's own tensors, each with a name that can be changed. */
export function LayerTensors({ layer, findings: { parameters } }: { layer: Layer; findings: Findings }) {
  const [showsAll, setShowsAll] = useState(false);
  if (parameters.length === 0) return null;
  return (
    <section className="layer-tensors" aria-label="In the checkpoint">
      <h3 className="eyebrow">In the checkpoint</h3>
      {parameters.slice(0, showsAll ? MAX_LISTED : FIRST_SHOWN).map((parameter, index) => (
        // biome-ignore lint/suspicious/noArrayIndexKey: a tensor keeps its place, and its field, when it is renamed
        <Tensor key={index} layer={layer} parameter={parameter} />
      ))}
      {parameters.length > FIRST_SHOWN && !showsAll && (
        <Anchor component="button" type="button" size="xs" onClick={() => setShowsAll(true)}>
          Show {parameters.length - FIRST_SHOWN} more
        </Anchor>
      )}
      <Origin layer={layer} />
    </section>
  );
}

/** Says whose weights a moved layer starts from. A new group has none of its own, nor has a layer under a freed name. */
function Origin({ layer: { name, origin } }: { layer: Layer }) {
  const session = useSession();
  if (typeof origin !== "string" || origin === "" || origin.includes("~")) return null;
  return (
    <Text size="xs" c="dimmed">
      Takes the starting weights of <code>{origin}</code>, its earlier name.{" "}
      <Anchor
        component="button"
        type="button"
        size="xs"
        underline="always"
        onClick={() => session.edit({ kind: "forgetOrigin", name })}
      >
        Forget that name
      </Anchor>
    </Text>
  );
}

function Tensor({ layer, parameter: { name, shape, trainable } }: { layer: Layer; parameter: Parameter }) {
  const session = useSession();
  const { report } = useCheck();
  const prefix = `${joinPath(useScope().path, layer.name)}.`;
  const given = Object.entries(isRecord(layer.param_names) ? layer.param_names : {}).find(
    ([, to]) => to === name,
  );
  // With neither, the name was given on a layer inside this block, or on a block around it.
  const key = given?.[0] ?? (name.startsWith(prefix) ? name.slice(prefix.length) : undefined);
  function faultOf(to: string): string | null {
    if (!/^[\w.-]{0,200}$/.test(to)) return "Use the letters a to z, digits, dots, _ and -.";
    return tensorsOf(report).some((other) => other.name === to) ? "Another tensor has this name." : null;
  }
  function rename(to: string) {
    if (key)
      session.edit({
        kind: "nameParameter",
        name: layer.name,
        key,
        to: to === "" || to === prefix + key ? undefined : to,
      });
  }
  return (
    <div className="layer-tensor">
      <NameInput
        aria-label={`Name of ${key ?? name}`}
        placeholder={prefix + key}
        readOnly={key === undefined}
        data-named={given ? "" : undefined}
        current={name}
        faultOf={faultOf}
        onRename={rename}
      />
      <span className="figures">
        {!trainable && "not trained, "}
        {formatShape(shape)}
      </span>
    </div>
  );
}

export function showCheckpointNames(report: Report | undefined): void {
  modals.open({
    title: "Names in the checkpoint",
    size: "lg",
    children: <AllTensors tensors={tensorsOf(report)} />,
  });
}

function AllTensors({ tensors }: { tensors: Parameter[] }) {
  const [query, setQuery] = useState("");
  const found = tensors.filter(({ name }) => name.toLowerCase().includes(query.trim().toLowerCase()));
  return (
    <>
      <TextInput
        data-autofocus
        aria-label="Filter the names"
        placeholder="Filter the names"
        value={query}
        onChange={(event) => setQuery(event.target.value)}
      />
      <Table className="figures" fz="xs" my="xs" horizontalSpacing={2} verticalSpacing={4}>
        <Table.Thead>
          <Table.Tr>
            <Table.Th>Name</Table.Th>
            <Table.Th ta="right">Shape</Table.Th>
            <Table.Th ta="right">Trained values</Table.Th>
          </Table.Tr>
        </Table.Thead>
        <Table.Tbody>
          {found.slice(0, MAX_LISTED).map((tensor) => (
            <Table.Tr key={tensor.name}>
              <Table.Td style={{ overflowWrap: "anywhere" }}>{tensor.name}</Table.Td>
              <Table.Td ta="right">{formatShape(tensor.shape)}</Table.Td>
              <Table.Td ta="right" c="dimmed">
                {tensor.trainable ? formatCount(sizeOf(tensor)) : "none"}
              </Table.Td>
            </Table.Tr>
          ))}
        </Table.Tbody>
      </Table>
      <Text size="xs" c="dimmed">
        {found.length > MAX_LISTED && `The first ${MAX_LISTED} of `}
        {counted(found.length, "tensor")}. Select a layer to rename it or its tensors.
      </Text>
    </>
  );
}
