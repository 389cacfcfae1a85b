import { Button } from "@mantine/core";
import { IconTool } from "@tabler/icons-react";
import type { MouseEvent } from "react";
import type { Fix } from "../api/types";
import type { Patch } from "../document/edits";
import { findLayer } from "../document/graph";
import { Message } from "../shell/Message";
import { useReveal } from "./canvas/view";
import { useCheck } from "./report";
import { useGraph, useSession } from "./session";

/** A patch finds layers by their number, so it may only meet the document that it was made for. */
export function FixButton({ fix }: { fix: Fix }) {
  const session = useSession();
  const reveal = useReveal();
  const { describes } = useCheck();
  function apply(event: MouseEvent) {
    // On the canvas the click would go on to select a layer that the fix may have removed.
    event.stopPropagation();
    const before = session.graph;
    if (!describes(before)) return;
    session.edit({ kind: "patch", patch: fix.patch as unknown as Patch });
    const added = session.graph.layers.find(({ name }) => !findLayer(before, name));
    if (added) reveal(added.name);
  }
  return (
    <Button
      className="fix nodrag nopan"
      variant="default"
      leftSection={<IconTool size={12} />}
      disabled={!describes(useGraph())}
      onClick={apply}
    >
      <span>
        <Message text={fix.label} />
      </span>
    </Button>
  );
}
