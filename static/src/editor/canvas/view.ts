import { type FitViewOptions, useReactFlow } from "@xyflow/react";
import { useLocation } from "wouter";
import { findLayer } from "../../document/graph";
import { NODE } from "../../document/layout";
import { useSession } from "../session";
import type { LayerNode } from "./elements";
import { NOTE } from "./notes";

export const LAYER_DRAG_TYPE = "application/x-layersmith-layer";

const NOTE_ROOM = 2 * NOTE.gap + NOTE.width;

/** With room for the totals above and for notes on the right. */
export const FIT: FitViewOptions = {
  maxZoom: 1,
  padding: { top: "52px", right: `${NOTE_ROOM}px`, bottom: "24px", left: "24px" },
};

export function canvasBounds(): DOMRect {
  return (document.querySelector(".react-flow") as HTMLElement).getBoundingClientRect();
}

/** Brings a layer and the place of its note into view, if they are not. */
export function useReveal(): (name: string) => void {
  const session = useSession();
  const flow = useReactFlow<LayerNode>();
  return (name) => {
    const [x, y] = findLayer(session.graph, name)?.position ?? [0, 0];
    const noteX = flow.getNode(name)?.data.note?.offset.x ?? 0;
    const start = flow.flowToScreenPosition({ x: x + Math.min(0, noteX), y });
    const end = flow.flowToScreenPosition({ x: x + NODE.width + NOTE_ROOM, y: y + NODE.height });
    const { left, top, right, bottom } = canvasBounds();
    if (start.x >= left && start.y >= top && end.x <= right && end.y <= bottom) return;
    void flow.setCenter(x + NODE.width / 2, y + NODE.height / 2, { zoom: flow.getZoom(), duration: 200 });
  };
}

/** Opens the Design tab, adding no step to the browser's history if it is open. */
export function useOpenInspector(): () => void {
  const [location, navigate] = useLocation();
  return () => location !== "/" && navigate("/");
}
