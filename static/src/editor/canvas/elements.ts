/** The document and its report as nodes and edges, and the canvas's changes as edits. */

import type { Edge, EdgeChangeset, Node, NodeChangeset, XYPosition } from "@xyflow/react";
import { useMemo, useState } from "react";
import {
  findLayer,
  type Graph,
  type Layer,
  type Link,
  linksOf,
  outputLayers,
  type Point,
} from "../../document/graph";
import { NODE } from "../../document/layout";
import { type Kind, useKinds } from "../catalogue";
import { inputNames, outputNames } from "../ports";
import { type Findings, gravest, NO_FINDINGS, useCheck } from "../report";
import { useGraph, useSession, useSessionState } from "../session";
import { type Note, placeNotes } from "./notes";

interface LayerData extends Record<string, unknown> {
  layer: Layer;
  kind: Kind | undefined;
  findings: Findings;
  inputs: string[];
  outputs: string[];
  note: Note | undefined;
  isOutput: boolean;
}

export type LayerNode = Node<LayerData, "layer">;
export type LinkEdge = Edge<{ link: Link; isOrdered: boolean }>;

function useDocumentNodes(links: Link[]): LayerNode[] {
  const graph = useGraph();
  const kinds = useKinds();
  const { findings } = useCheck();
  const selection = useSessionState((state) => state.selection);
  return useMemo(() => {
    const outputs = outputLayers(graph);
    const notes = placeNotes(graph.layers, ({ name }) => gravest(findings.get(name) ?? NO_FINDINGS));
    return graph.layers.map((layer) => {
      const found = findings.get(layer.name) ?? NO_FINDINGS;
      const used = links.filter((link) => link.source === layer.name).map((link) => link.output + 1);
      const [x, y] = layer.position ?? [0, 0];
      return {
        id: layer.name,
        type: "layer",
        position: { x, y },
        ...NODE,
        measured: NODE,
        selected: selection.includes(layer.name),
        ariaLabel: `Layer ${layer.name}`,
        data: {
          layer,
          kind: kinds.get(layer.type),
          findings: found,
          inputs: inputNames(graph, layer),
          outputs: outputNames(graph, layer, Math.max(found.shapes?.length ?? 0, ...used)),
          note: notes.get(layer.name),
          isOutput: outputs.includes(layer.name),
        },
      };
    });
  }, [graph, links, kinds, findings, selection]);
}

function edgeOf(graph: Graph, link: Link, selection: string[]): LinkEdge {
  const target = findLayer(graph, link.target);
  const dots = Math.max(1, target ? inputNames(graph, target).length : 0);
  const id = `${link.source}:${link.output}>${link.target}:${link.slot}`;
  return {
    id,
    source: link.source,
    sourceHandle: String(link.output),
    target: link.target,
    targetHandle: String(Math.min(link.slot, dots - 1)),
    selected: selection.includes(id),
    ariaLabel: `Link from ${link.source} to ${link.target}`,
    data: { link, isOrdered: dots > 1 },
  };
}

function reselect(selection: string[], changes: { id: string; selected: boolean }[]): string[] {
  const kept = selection.filter((id) => !changes.some((change) => change.id === id));
  return [...kept, ...changes.filter((change) => change.selected).map((change) => change.id)];
}

export function useElements() {
  const session = useSession();
  const graph = useGraph();
  const links = useMemo(() => linksOf(graph), [graph]);
  const resting = useDocumentNodes(links);
  // A drag stays out of the document until it ends, so that it is one edit.
  const [dragged, setDragged] = useState(new Map<string, XYPosition>());
  const [selectedLinks, setSelectedLinks] = useState<string[]>([]);

  const nodes = useMemo(
    () =>
      resting.map((node) => {
        const position = dragged.get(node.id);
        return position ? { ...node, position, dragging: true } : node;
      }),
    [resting, dragged],
  );
  const edges = useMemo(
    () => links.map((link) => edgeOf(graph, link, selectedLinks)),
    [graph, links, selectedLinks],
  );

  function onNodesChange(changes: NodeChangeset<LayerNode>) {
    const selected = changes.getByType("select");
    if (selected.length > 0) session.select(reselect(session.store.getState().selection, selected));
    const moves = changes.getByType("position");
    if (moves.length === 0) return;
    const positions = moves.flatMap(({ id, position }) => (position ? [[id, position] as const] : []));
    const isDragging = moves.some((move) => move.dragging);
    setDragged(new Map(isDragging ? positions : []));
    if (isDragging) return;
    session.edit({
      kind: "move",
      positions: positions.map(([name, { x, y }]): [string, Point] => [name, [x, y]]),
    });
  }

  function onEdgesChange(changes: EdgeChangeset<LinkEdge>) {
    const removed = changes.getByType("remove").map(({ id }) => ({ id, selected: false }));
    setSelectedLinks((selection) => reselect(selection, [...changes.getByType("select"), ...removed]));
  }

  return { nodes, edges, onNodesChange, onEdgesChange };
}
