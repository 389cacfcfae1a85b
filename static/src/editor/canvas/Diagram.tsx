import { Controls, Panel, ReactFlowProvider } from "@xyflow/react";
import { useMemo } from "react";
import type { Report } from "../../api/types";
import { frozenStatesIn } from "../../document/freezing";
import { type Graph, withUniqueNames } from "../../document/graph";
import { withPositions } from "../../document/layout";
import type { Health } from "../../training/health";
import { useKinds } from "../catalogue";
import { findingsIn } from "../findings";
import { WorkspaceContext } from "../workspace";
import { cardHealthIn } from "./cardHealth";
import { nodesOf } from "./cards";
import { HealthLegend } from "./HealthLegend";
import { edgesOf } from "./links";
import { Surface } from "./Surface";

const LAYERS_AT_OPENING = 9;
const FIT = { maxZoom: 1, padding: "36px" } as const;

interface DiagramProps {
  graph: Graph;
  report?: Report;
  health?: Health;
  /** Names the layers to mark as different. */
  changed?: Set<string>;
}

/** Draws a model to look at. It fills its parent, which needs a height. */
export function Diagram({ graph, report, health, changed }: DiagramProps) {
  const body = useMemo(() => withPositions(withUniqueNames(graph)), [graph]);
  const kinds = useKinds(body);
  const elements = useMemo(() => {
    const findings = findingsIn(report, { path: "", block: undefined });
    const frozenState = frozenStatesIn(body, { steps: [], body });
    const nodes = nodesOf({
      body,
      kinds,
      findings,
      frozenState,
      changed,
      cardHealth: cardHealthIn(health, ""),
    });
    return { nodes, edges: edgesOf(body, nodes) };
  }, [body, kinds, report, health, changed]);
  // A long model opens at a size that can be read, around its first difference or else at its start.
  const first = elements.nodes.findIndex(({ data }) => data.isChanged);
  const start = Math.max(0, Math.min(first - 2, elements.nodes.length - LAYERS_AT_OPENING));
  const opening = { ...FIT, nodes: elements.nodes.slice(start, start + LAYERS_AT_OPENING) };
  return (
    <WorkspaceContext value={null}>
      <ReactFlowProvider>
        <Surface
          {...elements}
          aria-label="Diagram"
          data-shapeless={!report || undefined}
          fitView
          fitViewOptions={opening}
          nodesDraggable={false}
          nodesConnectable={false}
          elementsSelectable={false}
        >
          <Controls showInteractive={false} fitViewOptions={FIT} />
          {health?.step != null && (
            <Panel position="top-left">
              <HealthLegend step={health.step} />
            </Panel>
          )}
        </Surface>
      </ReactFlowProvider>
    </WorkspaceContext>
  );
}
