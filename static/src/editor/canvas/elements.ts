/** Turns the open scope and its report into nodes and edges, and the canvas's changes into edits. */

import { replaceEqualDeep } from "@tanstack/react-query";
import type { EdgeChangeset, NodeChangeset, XYPosition } from "@xyflow/react";
import { useMemo, useRef, useState } from "react";
import { frozenStatesIn } from "../../document/freezing";
import type { Point } from "../../document/graph";
import type { Health } from "../../training/health";
import { useKinds } from "../catalogue";
import { useCheck } from "../report";
import { useGraph, useScope, useSession, useSessionState } from "../session";
import { cardHealthIn } from "./cardHealth";
import { type LayerNode, nodesOf } from "./cards";
import { edgesOf, type LinkEdge } from "./links";
import { type Elements, useNearby } from "./nearby";

/** Keeps each unchanged element the same object, so that the library does not render it again. */
function useSteady<T extends { id: string }>(elements: T[]): T[] {
  const last = useRef(new Map<string, T>());
  return useMemo(() => {
    const steady = elements.map((element) => replaceEqualDeep(last.current.get(element.id), element));
    last.current = new Map(steady.map((element) => [element.id, element]));
    return steady;
  }, [elements]);
}

function useAllElements(health: Health | undefined): Elements {
  const [graph, { body, path, steps }] = [useGraph(), useScope()];
  const kinds = useKinds(graph);
  const { findings } = useCheck();
  const measure = useSessionState((state) => state.measure);
  const cardHealth = useMemo(() => cardHealthIn(health, path), [health, path]);
  const nodes = useMemo(
    () =>
      nodesOf({
        body,
        kinds,
        findings,
        frozenState: frozenStatesIn(graph, { steps, body }),
        measure,
        cardHealth,
      }),
    [graph, steps, body, kinds, findings, measure, cardHealth],
  );
  return useMemo(() => ({ nodes, edges: edgesOf(body, nodes) }), [body, nodes]);
}

/**
 * Returns the nodes and edges for the library, and `allNodes`. `dropTarget` is the id of the link that a dragged
 * layer would drop onto.
 */
export function useElements(health: Health | undefined, dropTarget: string | undefined) {
  const session = useSession();
  const selection = useSessionState((state) => state.selection);
  const all = useAllElements(health);
  const near = useNearby(all, selection);
  const resting = { nodes: useSteady(near.nodes), edges: useSteady(near.edges) };
  // A drag stays out of the document until it ends, so that it is one edit.
  const [dragged, setDragged] = useState(new Map<string, XYPosition>());

  const marked = useMemo(() => {
    const chosen = new Set(selection);
    const owners = new Set(resting.nodes.flatMap(({ id, data }) => (chosen.has(id) && data.owner) || []));
    return resting.nodes.map((node) => {
      if (chosen.has(node.id)) return { ...node, selected: true };
      return node.data.owner && owners.has(node.data.owner) ? { ...node, className: "partner" } : node;
    });
  }, [resting.nodes, selection]);
  const nodes = useMemo(
    () =>
      marked.map((node) => {
        const position = dragged.get(node.id);
        return position ? { ...node, position, dragging: true } : node;
      }),
    [marked, dragged],
  );
  const edges = useMemo(() => {
    const chosen = new Set(selection);
    return resting.edges.map((edge) => {
      if (edge.id === dropTarget) return { ...edge, className: "drop-target" };
      return chosen.has(edge.id) ? { ...edge, selected: true } : edge;
    });
  }, [resting.edges, selection, dropTarget]);

  function reselect(changes: { id: string; selected: boolean }[]) {
    if (changes.length === 0) return;
    const changed = new Set(changes.map(({ id }) => id));
    const added = changes.filter(({ selected }) => selected).map(({ id }) => id);
    session.select([...session.selection.filter((id) => !changed.has(id)), ...added]);
  }

  function onNodesChange(changes: NodeChangeset<LayerNode>) {
    reselect(changes.getByType("select"));
    const moves = changes.getByType("position");
    if (moves.length === 0) return;
    const positions = moves.flatMap(({ id, position }) => (position ? [[id, position] as const] : []));
    const isDragging = moves.some((move) => move.dragging);
    setDragged(new Map(isDragging ? positions : []));
    // Dropping a layer on a link is its own edit.
    if (isDragging || dropTarget) return;
    session.edit({
      kind: "move",
      positions: positions.map(([name, { x, y }]): [string, Point] => [name, [x, y]]),
    });
  }

  // A box selects the links of its layers too, and removing those would keep the chain from healing.
  const onEdgesChange = (changes: EdgeChangeset<LinkEdge>) =>
    reselect(
      changes.getByType("select").filter(({ selected }) => !selected || session.selected.length === 0),
    );
  return { allNodes: all.nodes, nodes, edges, onNodesChange, onEdgesChange };
}
