/** Draws the whole model in a corner of the canvas. */

import { MiniMap, type MiniMapNodeProps } from "@xyflow/react";
import { createContext, memo, use, useMemo } from "react";
import { NODE } from "../../document/layout";
import { toneOf } from "../findings";
import { useSessionState } from "../session";
import { useWorkspace } from "../workspace";
import type { LayerNode } from "./cards";

const NodesContext = createContext<LayerNode[]>([]);

export function Minimap({ nodes }: { nodes: LayerNode[] }) {
  return (
    <NodesContext value={nodes}>
      <MinimapFrame />
    </NodesContext>
  );
}

const MinimapFrame = memo(function MinimapFrame() {
  const { flow } = useWorkspace();
  return (
    <MiniMap
      ariaLabel="Minimap"
      position="bottom-left"
      width={78}
      height={128}
      pannable
      zoomable
      nodeComponent={FirstNode}
      onClick={(_, { x, y }) => flow.setCenter(x, y, { zoom: flow.getZoom() })}
    />
  );
});

/** Draws every layer in the first one's place, as the library is given only some of a long model's. */
function FirstNode({ id }: MiniMapNodeProps) {
  const nodes = use(NodesContext);
  return id === nodes[0]?.id && <Layers nodes={nodes} />;
}

/** Draws one path for each way that layers are marked, the plain ones lowest. */
function Layers({ nodes }: { nodes: LayerNode[] }) {
  const selection = useSessionState((state) => state.selection);
  const paths = useMemo(() => {
    const chosen = new Set(selection);
    const byMark = { plain: "", selected: "", warning: "", error: "" };
    for (const { id, position, data } of nodes) {
      const tone = data.note ? toneOf(data.note.problem) : "hint";
      const mark = tone !== "hint" ? tone : chosen.has(id) ? "selected" : "plain";
      byMark[mark] += `M${position.x},${position.y}h${NODE.width}v${NODE.height}h${-NODE.width}z`;
    }
    return Object.entries(byMark);
  }, [nodes, selection]);
  return paths.map(([mark, path]) => (
    <path key={mark} className={`react-flow__minimap-node ${mark}`} d={path} />
  ));
}
