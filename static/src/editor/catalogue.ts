/** Lists the kinds of layer that a document can use: the server's, and the document's own blocks. */

import { useQuery } from "@tanstack/react-query";
import { useMemo } from "react";
import { layersQuery } from "../api/queries";
import type { LayerKind } from "../api/types";
import {
  blocksOf,
  formatReference,
  freshName,
  type Graph,
  type Layer,
  outputsOf,
  own,
  portsOf,
} from "../document/graph";
import { typeOf } from "../document/scope";
import { type Schema, schemaOfValue } from "../document/values";
import { counted, titleOf } from "../shell/format";

export type Kind = Omit<LayerKind, "config"> & { config: Schema };

export interface Kinds {
  all: Kind[];
  of: (layer: Layer) => Kind | undefined;
}

export const BLOCK_FAMILY = "Blocks";

export function useKinds({ blocks, args }: Pick<Graph, "blocks" | "args">): Kinds {
  const layers = useQuery(layersQuery).data;
  const byType = useMemo(() => {
    const made = blocksOf({ layers: [], blocks }).map(([type, body]) => blockKind(type, body));
    // A model's blocks are listed first, and hide a type of the same name.
    return new Map<string, Kind>([...made, ...(layers ?? []), ...made].map((kind) => [kind.type, kind]));
  }, [layers, blocks]);
  const all = useMemo(() => [...byType.values()], [byType]);
  return useMemo(
    () => ({ all, of: (layer) => byType.get(typeOf({ layers: [], args }, layer)) }),
    [all, byType, args],
  );
}

function blockKind(type: string, body: Graph): Kind {
  const ports = portsOf(body).map(({ name }) => name);
  return {
    type,
    family: BLOCK_FAMILY,
    summary: `A block of ${counted(body.layers.length - ports.length, "layer")}, defined in this model.`,
    min_inputs: ports.length,
    max_inputs: ports.length,
    input_names: ports.length > 1 ? ports : [],
    output_names: outputsOf(body),
    output_for_each: null,
    from_data: {},
    config: { properties: Object.fromEntries(argSchemas(body)) },
  };
}

/** Returns a schema for each of the graph's args that a field can edit. */
export function argSchemas(graph: Graph): [string, Schema][] {
  return Object.entries(graph.args ?? {}).flatMap(([name, value]) => {
    const schema = schemaOfValue(value);
    return schema ? [[name, { ...schema, title: titleOf(name), default: value }]] : [];
  });
}

/**
 * Returns the schema's examples, which are the settings that a layer needs to work, under what it can keep of
 * `old`.
 */
export function startingConfig({ config }: Kind, old?: Layer["config"]): Layer["config"] {
  const starts = Object.entries(config.properties ?? {})
    .map(([key, { examples }]) => [key, own(old, key) ?? examples?.[0]])
    .filter(([, value]) => value !== undefined);
  return starts.length > 0 ? Object.fromEntries(starts) : undefined;
}

export function newLayer(graph: Graph, kind: Kind): Layer {
  const config = startingConfig(kind);
  return { name: freshName(graph, kind.type), type: kind.type, ...(config && { config }) };
}

/** Returns a layer's output names before it has shapes, so that it can be wired. `known` is a count from elsewhere. */
export function outputNames(kind: Kind | undefined, layer: Layer, known: number): string[] {
  const names = kind?.output_names ?? [];
  const items = own(layer.config, kind?.output_for_each ?? "");
  const length = Math.max(1, known, names.length, Array.isArray(items) ? items.length : 0);
  return Array.from({ length }, (_, output) => names[output] ?? String(output));
}

/** Returns each output of a layer as a choice in a list. */
export function outputChoices(kind: Kind | undefined, layer: Layer, known: number) {
  return outputNames(kind, layer, known).map((name, output, names) => {
    const value = formatReference(layer.name, output);
    return { value, label: names.length > 1 && name !== String(output) ? `${value} (${name})` : value };
  });
}
