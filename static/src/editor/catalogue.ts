/** The kinds of layer that a document can use: the server's, and the document's own blocks. */

import { useQuery } from "@tanstack/react-query";
import { useMemo } from "react";
import { layersQuery } from "../api/queries";
import type { LayerKind } from "../api/types";
import { freshName, type Graph, isGraph, type Layer } from "../document/graph";
import { type Schema, schemaOfValue } from "../document/values";
import { counted, titleOf } from "../shell/format";
import { useSessionState } from "./session";

export type Kind = Omit<LayerKind, "config"> & { config: Schema };

export const BLOCK_FAMILY = "blocks";

export function useKinds(): Map<string, Kind> {
  const layers = useQuery(layersQuery).data;
  const blocks = useSessionState((state) => state.history.present.blocks);
  return useMemo(() => {
    const own = Object.entries(blocks ?? {}).flatMap(([type, body]) =>
      isGraph(body) ? [blockKind(type, body)] : [],
    );
    return new Map([...(layers ?? []), ...own].map((kind) => [kind.type, kind]));
  }, [layers, blocks]);
}

function blockKind(type: string, body: Graph): Kind {
  const ports = body.layers.filter((layer) => layer.type === "Input").length;
  return {
    type,
    family: BLOCK_FAMILY,
    summary: `A block of ${counted(body.layers.length - ports, "layer")}, defined in this model.`,
    min_inputs: ports,
    max_inputs: ports,
    config: { properties: Object.fromEntries(argSchemas(body)) },
  };
}

/** A schema for each of the graph's args that a field can edit. */
export function argSchemas(graph: Graph): [string, Schema][] {
  return Object.entries(graph.args ?? {}).flatMap(([name, value]) => {
    const schema = schemaOfValue(value);
    return schema ? [[name, { ...schema, title: titleOf(name), default: value }]] : [];
  });
}

/** A new layer, with the schema's examples as starting values: those are the settings that it needs to work. */
export function newLayer(graph: Graph, { type, config }: Kind): Layer {
  const starts = Object.entries(config.properties ?? {})
    .map(([key, { examples }]) => [key, examples?.[0]])
    .filter(([, value]) => value !== undefined);
  return {
    name: freshName(graph, type),
    type,
    ...(starts.length > 0 && { config: Object.fromEntries(starts) }),
  };
}
