import "./canvas.css";
import "./card.css";

import { useComputedColorScheme } from "@mantine/core";
import { Background, ReactFlow, type ReactFlowProps } from "@xyflow/react";
import type { LayerNode } from "./cards";
import { LayerCard } from "./LayerCard";
import { LinkLine } from "./LinkLine";
import type { LinkEdge } from "./links";
import { MAX_DRAWN_UNSEEN, MIN_ZOOM } from "./view";

const NODE_TYPES = { layer: LayerCard };
const EDGE_TYPES = { default: LinkLine };

/**
 * Draws what the editor's canvas and a diagram have in common. The editor has keys of its own, so the
 * library's are off.
 */
export function Surface({ children, ...props }: ReactFlowProps<LayerNode, LinkEdge>) {
  return (
    <ReactFlow
      className="surface"
      nodeTypes={NODE_TYPES}
      edgeTypes={EDGE_TYPES}
      forceColorMode={useComputedColorScheme()}
      minZoom={MIN_ZOOM}
      onlyRenderVisibleElements={(props.nodes?.length ?? 0) > MAX_DRAWN_UNSEEN}
      panOnScroll
      panOnScrollSpeed={1}
      zoomOnDoubleClick={false}
      disableKeyboardA11y
      nodesFocusable={false}
      edgesFocusable={false}
      deleteKeyCode={null}
      panActivationKeyCode={null}
      attributionPosition="bottom-right"
      {...props}
    >
      <Background gap={20} />
      {children}
    </ReactFlow>
  );
}
