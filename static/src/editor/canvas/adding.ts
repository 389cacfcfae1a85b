import { useReactFlow, type XYPosition } from "@xyflow/react";
import { findLayer, outputLayers } from "../../document/graph";
import { freeSpot, NODE, snap } from "../../document/layout";
import { type Kind, newLayer } from "../catalogue";
import { useSession } from "../session";
import { canvasBounds, useOpenInspector, useReveal } from "./view";

/** Adds a layer unconnected at a point of the screen, or with no point after the selected layer or the output. */
export function useAddLayer(): (kind: Kind, dropped?: XYPosition) => void {
  const session = useSession();
  const flow = useReactFlow();
  const reveal = useReveal();
  const openInspector = useOpenInspector();

  function centredOn(screen: XYPosition) {
    const { x, y } = flow.screenToFlowPosition(screen);
    return snap(x - NODE.width / 2, y - NODE.height / 2);
  }

  return (kind, dropped) => {
    const { graph } = session;
    const layer = newLayer(graph, kind);
    const anchor =
      findLayer(graph, session.store.getState().selection[0]) ?? findLayer(graph, outputLayers(graph)[0]);
    if (dropped) {
      session.edit({ kind: "add", layer: { ...layer, position: centredOn(dropped) } });
    } else if (anchor && kind.max_inputs !== 0) {
      session.edit({ kind: "insert", layer, after: anchor.name });
    } else {
      const { left, top, width } = canvasBounds();
      const position = freeSpot(graph, centredOn({ x: left + width / 2, y: top + 80 }));
      session.edit({ kind: "add", layer: { ...layer, position } });
    }
    if (!dropped) reveal(layer.name);
    session.select([layer.name]);
    openInspector();
  };
}
