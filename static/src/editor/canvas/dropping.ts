/** Handles drops on the canvas: a layer from the palette, a loose layer on a link, or a document's file. */

import type { OnNodeDrag } from "@xyflow/react";
import { type DragEvent, useState } from "react";
import { findLayer, type Link, linkId, linksOf } from "../../document/graph";
import { NODE } from "../../document/layout";
import { addLayer } from "../actions/adding";
import { importFiles } from "../actions/files";
import type { Kind } from "../catalogue";
import { useWorkspace, type Workspace } from "../workspace";
import type { LayerNode } from "./cards";
import { type LinkEdge, pathOf } from "./links";
import { focusCanvas } from "./view";

/** Holds what is being dragged from the palette. A drag's own data cannot be read before the drop. */
export const dragged: { kind?: Kind } = {};

const REACH = { across: NODE.width / 3, down: NODE.height / 2 };

/** Returns the link under a point of the screen, or else the one whose middle is nearest and within reach. */
function linkAt({ flow }: Workspace, x: number, y: number): Link | undefined {
  const edges = flow.getEdges() as LinkEdge[];
  const under = document
    .elementsFromPoint(x, y)
    .flatMap((hit) => hit.closest<SVGElement>(".react-flow__edge")?.dataset.id ?? []);
  const hit = edges.find(({ id }) => id === under[0]);
  if (hit) return hit.data.link;
  const point = flow.screenToFlowPosition({ x, y }, { snapToGrid: false });
  const near = edges
    .filter(({ data: { from, to } }) => Math.abs((from.y + to.y) / 2 - point.y) < REACH.down)
    .map(({ data }) => ({ link: data.link, distance: Math.abs(pathOf(data)[1] - point.x) }))
    .filter(({ distance }) => distance < REACH.across);
  return near.sort((a, b) => a.distance - b.distance)[0]?.link;
}

export function useDropping() {
  const workspace = useWorkspace();
  const { session } = workspace;
  const [dropTarget, setDropTarget] = useState<Link>();
  const dropTargetFor = (
    kind: Kind | undefined,
    { clientX, clientY }: { clientX: number; clientY: number },
  ) => (kind?.max_inputs === 0 ? undefined : linkAt(workspace, clientX, clientY));

  function onDragOver(event: DragEvent) {
    if (dragged.kind || event.dataTransfer.types.includes("Files")) event.preventDefault();
    if (dragged.kind) setDropTarget(dropTargetFor(dragged.kind, event));
  }

  function onDrop(event: DragEvent) {
    event.preventDefault();
    setDropTarget(undefined);
    const files = [...event.dataTransfer.files];
    if (files.length > 0) void importFiles(workspace, files);
    else if (dragged.kind)
      addLayer(workspace, dragged.kind, {
        link: dropTargetFor(dragged.kind, event),
        x: event.clientX,
        y: event.clientY,
      });
    focusCanvas();
  }

  const onNodeDrag: OnNodeDrag<LayerNode> = (event, { id }, all) => {
    const { body } = session.scope;
    const layer = findLayer(body, id);
    const isLoose =
      all.length === 1 && linksOf(body).every(({ source, target }) => source !== id && target !== id);
    if (layer && isLoose && "clientX" in event)
      setDropTarget(dropTargetFor(workspace.kinds.of(layer), event));
  };

  const onNodeDragStop: OnNodeDrag<LayerNode> = (_, { id }) => {
    const layer = findLayer(session.scope.body, id);
    if (dropTarget && layer) session.edit({ kind: "splice", layer, link: dropTarget });
    setDropTarget(undefined);
  };

  return {
    dropTarget: dropTarget && linkId(dropTarget),
    handlers: { onDragOver, onDrop, onDragLeave: () => setDropTarget(undefined), onNodeDrag, onNodeDragStop },
  };
}
