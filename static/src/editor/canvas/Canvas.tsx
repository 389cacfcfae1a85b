import "./canvas.css";

import { useComputedColorScheme } from "@mantine/core";
import { Background, type Connection, Controls, ReactFlow } from "@xyflow/react";
import { type DragEvent, useState } from "react";
import { connection } from "../../document/edits";
import { downstreamOf, findLayer, formatReference } from "../../document/graph";
import { GRID } from "../../document/layout";
import { Empty } from "../../shell/states";
import { useKinds } from "../catalogue";
import { inputNames } from "../ports";
import { useSession } from "../session";
import { useAddLayer } from "./adding";
import { type LayerNode, type LinkEdge, useElements } from "./elements";
import { LayerCard } from "./LayerCard";
import { LinkLine } from "./LinkLine";
import { Totals } from "./Totals";
import { FIT, LAYER_DRAG_TYPE, useOpenInspector } from "./view";

const NODE_TYPES = { layer: LayerCard };
const EDGE_TYPES = { default: LinkLine };
/** A long model opens at its start, at a size that can be read. */
const LAYERS_AT_OPENING = 14;
const ANY_INPUTS = { min_inputs: 1, max_inputs: null };
const DELETE_KEYS = ["Delete", "Backspace"];
const SNAP_GRID: [number, number] = [GRID, GRID];

export function Canvas() {
  const session = useSession();
  const kinds = useKinds();
  const elements = useElements();
  const add = useAddLayer();
  const openInspector = useOpenInspector();
  // Fitting waits for the first node, and must not pull that one away from where it was dropped.
  const [opening] = useState(() => ({ ...FIT, nodes: elements.nodes.slice(0, LAYERS_AT_OPENING) }));

  function connect({ source, sourceHandle, target, targetHandle }: Connection) {
    const layer = findLayer(session.graph, target);
    if (!layer) return;
    const reference = formatReference(source, Number(sourceHandle));
    const slot = inputNames(session.graph, layer).length > 0 ? Number(targetHandle) : undefined;
    session.edit(connection(session.graph, reference, layer, kinds.get(layer.type) ?? ANY_INPUTS, slot));
  }

  function remove({ nodes, edges }: { nodes: LayerNode[]; edges: LinkEdge[] }) {
    const names = nodes.map((node) => node.id);
    // The links of a removed layer are left to the edit, which heals the chain with them.
    const cut = edges.filter(({ source, target }) => !names.includes(source) && !names.includes(target));
    session.edit({ kind: "remove", names, links: cut.flatMap((edge) => edge.data?.link ?? []) });
    session.select([]);
  }

  function drop(event: DragEvent) {
    event.preventDefault();
    const kind = kinds.get(event.dataTransfer.getData(LAYER_DRAG_TYPE));
    if (kind) add(kind, { x: event.clientX, y: event.clientY });
  }

  return (
    <ReactFlow
      {...elements}
      aria-label="Canvas"
      nodeTypes={NODE_TYPES}
      edgeTypes={EDGE_TYPES}
      forceColorMode={useComputedColorScheme()}
      fitView={opening.nodes.length > 0}
      fitViewOptions={opening}
      minZoom={0.15}
      snapToGrid
      snapGrid={SNAP_GRID}
      connectionRadius={36}
      zoomOnDoubleClick={false}
      deleteKeyCode={DELETE_KEYS}
      isValidConnection={({ source, target }) => !downstreamOf(session.graph, target).has(source)}
      onConnect={connect}
      onDelete={remove}
      onNodeClick={openInspector}
      onDragOver={(event) => event.dataTransfer.types.includes(LAYER_DRAG_TYPE) && event.preventDefault()}
      onDrop={drop}
    >
      <Background gap={20} />
      <Controls showInteractive={false} fitViewOptions={FIT} />
      {elements.nodes.length > 0 ? (
        <Totals />
      ) : (
        <div className="canvas-empty">
          <Empty title="Start with an Input">
            Drag layers here from the palette and join their dots, or click them one after another to build a
            chain.
          </Empty>
        </div>
      )}
    </ReactFlow>
  );
}
