import { ActionIcon } from "@mantine/core";
import { IconX } from "@tabler/icons-react";
import {
  BaseEdge,
  EdgeLabelRenderer,
  type EdgeProps,
  getBezierPath,
  getSmoothStepPath,
  useReactFlow,
} from "@xyflow/react";
import { NODE } from "../../document/layout";
import type { LinkEdge } from "./elements";

const BEND = 8;
const CLEARANCE = 20;

/** A link that skips layers in its own column goes round them on the nearer side, since behind them it would be lost. */
function useDetour({ source, target, sourceX, sourceY, targetX, targetY }: EdgeProps<LinkEdge>) {
  const flow = useReactFlow();
  if (targetY - sourceY < NODE.height) return undefined;
  const lane = {
    x: Math.min(sourceX, targetX),
    y: sourceY,
    width: Math.abs(targetX - sourceX) + 1,
    height: targetY - sourceY,
  };
  const passed = flow.getIntersectingNodes(lane).filter(({ id }) => id !== source && id !== target);
  if (passed.length === 0) return undefined;
  const lefts = passed.map((node) => node.position.x);
  const [left, right] = [Math.min(...lefts) - CLEARANCE, Math.max(...lefts) + NODE.width + CLEARANCE];
  const [x, out] = sourceX + targetX > left + right + BEND ? [right, BEND] : [left, -BEND];
  const path = `M${sourceX},${sourceY} q0,${BEND} ${out},${BEND} H${x - out} q${out},0 ${out},${BEND}
    V${targetY - 2 * BEND} q0,${BEND} ${-out},${BEND} H${targetX + out} q${-out},0 ${-out},${BEND}`;
  return [path, x, (sourceY + targetY) / 2] as const;
}

/** Links to dots that differ are curves, since square ones that cross would run along the same line. */
function directPath(props: EdgeProps<LinkEdge>) {
  return props.data?.isOrdered
    ? getBezierPath(props)
    : getSmoothStepPath({ ...props, borderRadius: BEND, offset: 6 });
}

export function LinkLine(props: EdgeProps<LinkEdge>) {
  const flow = useReactFlow();
  const [path, x, y] = useDetour(props) ?? directPath(props);
  return (
    <>
      <BaseEdge path={path} />
      {props.selected && (
        <EdgeLabelRenderer>
          <ActionIcon
            className="link-cut nodrag nopan"
            style={{ left: x, top: y }}
            variant="default"
            size={18}
            radius="xl"
            aria-label="Disconnect"
            onClick={() => flow.deleteElements({ edges: [{ id: props.id }] })}
          >
            <IconX size={12} />
          </ActionIcon>
        </EdgeLabelRenderer>
      )}
    </>
  );
}
