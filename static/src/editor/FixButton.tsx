import { Button } from "@mantine/core";
import { IconTool } from "@tabler/icons-react";
import type { MouseEvent } from "react";
import type { Fix } from "../api/types";
import { Message } from "../shell/Message";
import { applyFix } from "./actions/fixes";
import { useCheck } from "./report";
import { useGraph } from "./session";
import { useWorkspace } from "./workspace";

export function FixButton({ fix }: { fix: Fix }) {
  const workspace = useWorkspace();
  const isCurrent = useCheck().describes(useGraph());
  function apply(event: MouseEvent) {
    // On the canvas the click would go on to select a layer that the fix may have removed.
    event.stopPropagation();
    applyFix(workspace, fix);
  }
  return (
    <Button
      className="fix nodrag nopan"
      variant="default"
      leftSection={<IconTool size={12} />}
      disabled={!isCurrent}
      onClick={apply}
    >
      <span>
        <Message text={fix.label} />
      </span>
    </Button>
  );
}
