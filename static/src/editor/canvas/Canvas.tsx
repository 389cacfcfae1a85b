import { Button, Menu, VisuallyHidden } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import {
  type Connection,
  Controls,
  type FinalConnectionState,
  Panel,
  useViewportStore,
  type Viewport,
} from "@xyflow/react";
import {
  memo,
  type MouseEvent as ReactMouseEvent,
  useEffect,
  useLayoutEffect,
  useRef,
  useState,
} from "react";
import { useRoute } from "wouter";
import { jobsQuery } from "../../api/queries";
import { isActive } from "../../api/types";
import { downstreamOf, formatReference } from "../../document/graph";
import { GRID } from "../../document/layout";
import { Empty } from "../../shell/states";
import { useHealth } from "../../training/health";
import { addLayer, pickLayer } from "../actions/adding";
import { chooseFile } from "../actions/files";
import { openBlock } from "../actions/grouping";
import { connect } from "../actions/linking";
import { CommandItems } from "../commands/CommandItems";
import { useCheck } from "../report";
import { useScope, useSession, useSessionState } from "../session";
import { useSourceShown } from "../source/shown";
import { openDesign, useWorkspace } from "../workspace";
import { Breadcrumbs } from "./Breadcrumbs";
import type { LayerNode } from "./cards";
import { useDropping } from "./dropping";
import { useElements } from "./elements";
import { HealthLegend } from "./HealthLegend";
import { Minimap } from "./Minimap";
import { Surface } from "./Surface";
import { Totals } from "./Totals";
import {
  fitOptions,
  fitTo,
  focusCanvas,
  LAYERS_AT_OPENING,
  layersInSight,
  MAX_DRAWN_UNSEEN,
  reveal,
} from "./view";

const SNAP_GRID: [number, number] = [GRID, GRID];
const ADDING_KEYS = ["Control", "Meta", "Shift"];
const LAYERS_FOR_MINIMAP = 6;

export function Canvas() {
  const workspace = useWorkspace();
  const { session } = workspace;
  const job = useShownJob();
  const health = useHealth(job);
  const { dropTarget, handlers } = useDropping();
  const { allNodes, ...elements } = useElements(health, dropTarget);
  const [menu, setMenu] = useState<{ left: number; top: number }>();
  // Fitting waits for the first node, and must not pull that one away from where it was dropped.
  const [opening] = useState(() => allNodes.slice(0, LAYERS_AT_OPENING));
  const fitting = useFitOptions();
  useViewForEachScope();
  useRoomForFirstNotes(allNodes);
  useSameLayersBesideCode();

  /** Joins a link to the layer that it is let go over, or asks for a new layer if there is none. */
  function finishLink(event: MouseEvent | TouchEvent, { isValid, fromHandle }: FinalConnectionState) {
    if (isValid || fromHandle?.type !== "source" || !("clientX" in event)) return;
    const [reference, { clientX: x, clientY: y }] = [
      formatReference(fromHandle.nodeId, Number(fromHandle.id)),
      event,
    ];
    const under = document.elementFromPoint(x, y);
    const target = under?.closest<HTMLElement>(".react-flow__node")?.dataset.id;
    if (target !== undefined) connect(workspace, reference, target);
    else if (under?.matches(".react-flow__pane"))
      pickLayer(workspace, `Add a layer after ${reference}`, (kind) =>
        addLayer(workspace, kind, { x, y, reading: reference }),
      );
  }

  /** Shows one layer's settings. The library keeps a whole selection when one is pressed, in case a drag follows. */
  function showSettings(event: ReactMouseEvent, { id }: LayerNode) {
    if (!(event.ctrlKey || event.metaKey || event.shiftKey)) session.select([id]);
    openDesign(workspace);
  }

  function openMenu(event: ReactMouseEvent | MouseEvent, element?: { id: string }) {
    event.preventDefault();
    if (!element || !session.selection.includes(element.id)) session.select(element ? [element.id] : []);
    setMenu({ left: event.clientX, top: event.clientY });
  }

  return (
    <>
      <Surface
        {...elements}
        {...handlers}
        aria-label="Canvas"
        aria-description="The arrow keys choose a layer. Press the question mark for all keys."
        tabIndex={0}
        onlyRenderVisibleElements={allNodes.length > MAX_DRAWN_UNSEEN}
        fitView={opening.length > 0}
        fitViewOptions={{ ...fitting, nodes: opening }}
        snapToGrid
        snapGrid={SNAP_GRID}
        connectionRadius={36}
        connectOnClick={false}
        multiSelectionKeyCode={ADDING_KEYS}
        isValidConnection={({ source, target }) => !downstreamOf(session.scope.body, target).has(source)}
        onConnect={(link: Connection) =>
          connect(
            workspace,
            formatReference(link.source, Number(link.sourceHandle)),
            link.target,
            Number(link.targetHandle),
          )
        }
        onConnectEnd={finishLink}
        onPointerDownCapture={focusCanvas}
        onNodeClick={showSettings}
        onNodeDoubleClick={(_, { id }) => openBlock(workspace, id)}
        onNodeContextMenu={openMenu}
        onEdgeContextMenu={openMenu}
        onPaneContextMenu={openMenu}
      >
        <CanvasOverlays isEmpty={allNodes.length === 0} job={job} step={health?.step} />
        {allNodes.length >= LAYERS_FOR_MINIMAP && <Minimap nodes={allNodes} />}
      </Surface>
      {menu && <ContextMenu at={menu} onClose={() => setMenu(undefined)} />}
      <Announcement />
    </>
  );
}

function useFitOptions() {
  const width = useViewportStore((state) => state.width);
  return fitOptions(useWorkspace(), width);
}

/** Returns the run whose health the layers show: the one that is open, or else one that is under way. */
function useShownJob(): number | undefined {
  const jobs = useQuery(jobsQuery(useSession().model.id)).data;
  const [, chosen] = useRoute("/runs/:id");
  return (chosen ? jobs?.find(({ id }) => id === Number(chosen.id)) : jobs?.findLast(isActive))?.id;
}

/** Fits the view to a block that opens, and brings back the view outside it as it was left. */
function useViewForEachScope() {
  const workspace = useWorkspace();
  const { path } = useScope();
  const views = useRef({ path, left: new Map<string, Viewport>() }).current;
  useLayoutEffect(() => {
    if (views.path === path) return;
    const { flow, session } = workspace;
    views.left.set(views.path, flow.getViewport());
    views.path = path;
    const known = views.left.get(path);
    if (known) void flow.setViewport(known);
    else fitTo(workspace, session.scope.body.layers.slice(0, LAYERS_AT_OPENING));
    reveal(workspace, session.selection.at(-1));
  }, [path, views, workspace]);
}

/** Makes room for the first report's notes, as the canvas is fitted before they come. */
function useRoomForFirstNotes(nodes: LayerNode[]) {
  const workspace = useWorkspace();
  const isDone = useRef(false);
  useEffect(() => {
    if (isDone.current || !workspace.check.report) return;
    isDone.current = true;
    if (nodes.slice(0, LAYERS_AT_OPENING).some(({ data }) => (data.note?.offset.x ?? 0) < 0))
      fitTo(workspace, workspace.session.scope.body.layers.slice(0, LAYERS_AT_OPENING));
  }, [nodes, workspace]);
}

/** Keeps the same layers in view when the code takes its room from the canvas. */
function useSameLayersBesideCode() {
  const workspace = useWorkspace();
  useEffect(
    () =>
      useSourceShown.subscribe(() => {
        const layers = layersInSight(workspace);
        if (layers.length > 0) requestAnimationFrame(() => fitTo(workspace, layers));
      }),
    [workspace],
  );
}

interface CanvasOverlaysProps {
  isEmpty: boolean;
  job: number | undefined;
  /** Holds the step of the job's latest sample of health. */
  step: number | null | undefined;
}

const CanvasOverlays = memo(function CanvasOverlays({ isEmpty, job, step }: CanvasOverlaysProps) {
  const workspace = useWorkspace();
  const fitting = useFitOptions();
  return (
    <>
      <Panel position="top-left" className="canvas-heading">
        <div>
          <Breadcrumbs />
          {!isEmpty && <Totals />}
        </div>
        {step != null && <HealthLegend job={job} step={step} />}
      </Panel>
      <Controls orientation="horizontal" showInteractive={false} fitViewOptions={fitting} />
      {isEmpty && (
        <div className="canvas-empty">
          <Empty
            title="Start with an Input"
            actions={
              <>
                <Button onClick={() => addLayer(workspace, workspace.kinds.of({ name: "", type: "Input" }))}>
                  Add an Input
                </Button>
                <Button variant="default" onClick={() => chooseFile(workspace)}>
                  Import a document
                </Button>
              </>
            }
          >
            Then click layers in the palette one after another to build a chain, or drag them here and join
            their dots.
          </Empty>
        </div>
      )}
    </>
  );
});

function ContextMenu({ at, onClose }: { at: { left: number; top: number }; onClose: () => void }) {
  return (
    <Menu
      opened
      onClose={onClose}
      position="bottom-start"
      offset={0}
      returnFocus={false}
      transitionProps={{ duration: 0 }}
    >
      <Menu.Target>
        <button type="button" className="menu-anchor" tabIndex={-1} aria-label="Actions" style={at} />
      </Menu.Target>
      <Menu.Dropdown onClickCapture={focusCanvas}>
        <CommandItems
          hidesUnavailable
          groups={[
            ["add", "open", "rename", "retype", "freeze"],
            ["cut", "copy", "paste", "duplicate", "twin"],
            ["group", "ungroup", "repeat", "output"],
            ["remove", "tidy"],
          ]}
        />
      </Menu.Dropdown>
    </Menu>
  );
}

/** Tells a screen reader where the keyboard is. */
function Announcement() {
  const name = useSessionState((state) => state.selection.at(-1));
  const found = useCheck().findings.get(name ?? "");
  return (
    <VisuallyHidden aria-live="polite">
      {found &&
        `${name} selected. Gives ${found.shapes?.map((shape) => shape.join(" by ")).join(" and ") ?? "an unknown shape"}.`}
    </VisuallyHidden>
  );
}
