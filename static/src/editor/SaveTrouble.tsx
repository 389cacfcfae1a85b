import { Button, Group, Text } from "@mantine/core";
import { IconAlertTriangle } from "@tabler/icons-react";
import type { ReactNode } from "react";
import { isGraph } from "../document/graph";
import { useSession, useSessionState } from "./session";

/** Above the canvas, while its edits cannot be saved. */
export function SaveTrouble() {
  const session = useSession();
  const conflict = useSessionState((state) => state.conflict);
  const failure = useSessionState((state) => state.failure);
  if (conflict) {
    const { graph } = conflict;
    return (
      <Banner text="This model was changed elsewhere, so your edits are not saved. Which version do you want?">
        {isGraph(graph) && (
          <Button variant="default" onClick={() => session.takeTheirs(conflict, graph)}>
            Load theirs
          </Button>
        )}
        <Button variant="default" onClick={() => session.keepMine(conflict)}>
          Keep mine
        </Button>
      </Banner>
    );
  }
  return (
    failure && (
      <Banner text={`${failure.message} Your edits are kept in this browser until they can be saved.`} />
    )
  );
}

function Banner({ text, children }: { text: string; children?: ReactNode }) {
  return (
    <Group role="alert" className="banner" gap="xs" wrap="nowrap">
      <IconAlertTriangle size={18} color="var(--warning)" />
      <Text size="sm" flex={1}>
        {text}
      </Text>
      {children}
    </Group>
  );
}
