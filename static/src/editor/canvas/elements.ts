/** The document and its report as nodes and edges, and the canvas's changes as edits. */

import type { Edge, EdgeChangeset, Node, NodeChangeset, XYPosition } from "@xyflow/react";
import { useMemo, useState } from "react";
import { type Layer, type Link, linksOf, outputLayers, type Point } from "../../document/graph";
import { NODE } from "../../document/layout";
import { type Kind, useKinds } from "../catalogue";
import { type Findings, NO_FINDINGS, useCheck } from "../report";
import { useGraph, useSession, useSessionState } from "../session";

interface LayerData extends Record<string, unknown> {
  layer: Layer;
  kind: Kind | undefined;
  findings: Findings;
  outputCount: number;
  isOutput: boolean;
}

export type LayerNode = Node<LayerData, "layer">;
export type LinkEdge = Edge<{ link: Link }>;

function useDocumentNodes(links: Link[]): LayerNode[] {
  const graph = useGraph();
  const kinds = useKinds();
  const { findings } = useCheck();
  const selection = useSessionState((state) => state.selection);
  return useMemo(() => {
    const outputs = outputLayers(graph);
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
          outputCount: Math.max(1, found.shapes?.length ?? 0, ...used),
          isOutput: outputs.includes(layer.name),
        },
      };
    });
  }, [graph, links, kinds, findings, selection]);
}

function edgeOf(link: Link, selection: string[]): LinkEdge {
  const id = `${link.source}:${link.output}>${link.target}:${link.slot}`;
  return {
    id,
    source: link.source,
    sourceHandle: String(link.output),
    target: link.target,
    selected: selection.includes(id),
    ariaLabel: `Link from ${link.source} to ${link.target}`,
    data: { link },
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
  const edges = useMemo(() => links.map((link) => edgeOf(link, selectedLinks)), [links, selectedLinks]);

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
