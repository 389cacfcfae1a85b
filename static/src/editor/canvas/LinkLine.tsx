import { ActionIcon } from "@mantine/core";
import { IconX } from "@tabler/icons-react";
import { BaseEdge, EdgeLabelRenderer, type EdgeProps } from "@xyflow/react";
import type { Link } from "../../document/graph";
import { useSession } from "../session";
import { type LinkEdge, pathOf } from "./links";

export function LinkLine({ data, selected, sourceX, sourceY, targetX, targetY }: EdgeProps<LinkEdge>) {
  const [path, x, y] = pathOf({ ...data, from: { x: sourceX, y: sourceY }, to: { x: targetX, y: targetY } });
  return (
    <>
      <BaseEdge path={path} />
      {selected && <CutButton link={data.link} left={x} top={y} />}
    </>
  );
}

function CutButton({ link, ...place }: { link: Link; left: number; top: number }) {
  const session = useSession();
  function cut() {
    session.edit({ kind: "remove", names: [], links: [link] });
    session.select([]);
  }
  return (
    <EdgeLabelRenderer>
      <ActionIcon
        className="link-cut nodrag nopan"
        style={place}
        variant="default"
        size={18}
        radius="xl"
        aria-label="Disconnect"
        onClick={(event) => {
          event.stopPropagation();
          cut();
        }}
      >
        <IconX size={12} />
      </ActionIcon>
    </EdgeLabelRenderer>
  );
}
