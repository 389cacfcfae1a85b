import { Button, CloseButton, Group, Text } from "@mantine/core";
import { IconAlertTriangle, IconInfoCircle } from "@tabler/icons-react";
import type { ReactNode } from "react";
import { Link } from "wouter";
import { isGraph } from "../document/graph";
import { useSession, useSessionState } from "./session";

/** Above the canvas, while its edits cannot be saved or after the document changed by itself. */
export function Banners() {
  const session = useSession();
  const conflict = useSessionState((state) => state.conflict);
  const failure = useSessionState((state) => state.failure);
  const notice = useSessionState((state) => state.notice);
  if (conflict) {
    const { graph } = conflict;
    return (
      <Banner text="This model was changed elsewhere, so your edits are not saved.">
        <Button variant="default" component={Link} href="/history">
          Compare
        </Button>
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
  if (failure)
    return (
      <Banner text={`${failure.message} Your edits are kept in this browser until they can be saved.`} />
    );
  return (
    notice && (
      <Banner text={notice} tone="hint">
        <CloseButton
          size="sm"
          aria-label="Dismiss"
          onClick={() => session.store.setState({ notice: null })}
        />
      </Banner>
    )
  );
}

function Banner({ text, tone = "warning", children }: { text: string; tone?: string; children?: ReactNode }) {
  const Icon = tone === "hint" ? IconInfoCircle : IconAlertTriangle;
  return (
    <Group role="alert" className="banner" data-tone={tone} gap="xs" wrap="nowrap">
      <Icon size={18} color="var(--tone)" />
      <Text size="sm" flex={1}>
        {text}
      </Text>
      {children}
    </Group>
  );
}
