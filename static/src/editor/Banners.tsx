import { Button, CloseButton, Group, Text } from "@mantine/core";
import { IconAlertTriangle, IconInfoCircle } from "@tabler/icons-react";
import { useMutation } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { Link } from "wouter";
import { isGraph } from "../document/graph";
import { notifyFailure } from "../shell/dialogs";
import { ActionButton } from "../shell/Form";
import { SaveAsNew } from "./saving/StrandedDrafts";
import { closeSession, useGraph, useSession, useSessionState } from "./session";

/** Says above the canvas that its edits cannot be saved, or that the document changed by itself. */
export function Banners() {
  const session = useSession();
  const conflict = useSessionState((state) => state.conflict);
  const failure = useSessionState((state) => state.failure);
  const notice = useSessionState((state) => state.notice);
  const isDeleted = useSessionState((state) => state.isDeleted);
  const isStorageFull = useSessionState((state) => state.isStorageFull);
  if (isDeleted) return <Deleted />;
  if (conflict) return <Conflict canLoad={isGraph(conflict.graph)} />;
  if (failure) {
    const whereabouts = isStorageFull
      ? "This browser has no room for your edits, so keep this tab open until they are saved."
      : "Your edits are kept in this browser until they can be saved.";
    return <Banner text={`${failure.message} ${whereabouts}`} />;
  }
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

function Deleted() {
  const { draftKey } = useSession();
  const name = useSessionState((state) => state.name);
  return (
    <Banner text="This model was deleted elsewhere, so what is on the canvas is not saved.">
      <SaveAsNew name={name} graph={useGraph()} onSaved={() => closeSession(draftKey)} />
    </Banner>
  );
}

function Conflict({ canLoad }: { canLoad: boolean }) {
  const session = useSession();
  const choice = useMutation({
    mutationFn: (side: "theirs" | "mine") => (side === "mine" ? session.keepMine() : session.takeTheirs()),
    onError: notifyFailure("Both versions are still as they were"),
  });
  const button = (side: "theirs" | "mine", label: string) => (
    <ActionButton
      variant="default"
      disabled={choice.isPending}
      loading={choice.isPending && choice.variables === side}
      onClick={() => choice.mutate(side)}
    >
      {label}
    </ActionButton>
  );
  return (
    <Banner text="This model was changed elsewhere, so your edits are not saved. History will keep both.">
      <Button variant="default" component={Link} href="/history">
        Compare
      </Button>
      {canLoad && button("theirs", "Load theirs")}
      {button("mine", "Keep mine")}
    </Banner>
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
