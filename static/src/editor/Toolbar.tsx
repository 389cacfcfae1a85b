import { ActionIcon, Divider, Group, Text, TextInput, Tooltip } from "@mantine/core";
import { IconArrowBackUp, IconArrowForwardUp, IconSitemap } from "@tabler/icons-react";
import { useReactFlow } from "@xyflow/react";
import { type ReactNode, useState } from "react";
import { FIT } from "./canvas/view";
import { isUnsaved, type SessionState, useSession, useSessionState } from "./session";

export function Toolbar() {
  const session = useSession();
  const { past, present, future } = useSessionState((state) => state.history);
  const flow = useReactFlow();
  function tidy() {
    session.edit({ kind: "arrange" });
    void flow.fitView(FIT);
  }
  return (
    <Group gap={4} wrap="nowrap" flex={1}>
      <ModelName />
      <SaveStatus />
      <Tool ml="auto" label="Undo" disabled={past.length === 0} onClick={session.undo}>
        <IconArrowBackUp size={16} />
      </Tool>
      <Tool label="Redo" disabled={future.length === 0} onClick={session.redo}>
        <IconArrowForwardUp size={16} />
      </Tool>
      <Tool label="Tidy the layout" disabled={present.layers.length === 0} onClick={tidy}>
        <IconSitemap size={16} />
      </Tool>
      <Divider orientation="vertical" my={6} ml={4} />
    </Group>
  );
}

interface ToolProps {
  label: string;
  disabled: boolean;
  onClick: () => void;
  ml?: "auto";
  children: ReactNode;
}

function Tool({ label, ...props }: ToolProps) {
  return (
    <Tooltip label={label}>
      <ActionIcon className="tool" aria-label={label} {...props} />
    </Tooltip>
  );
}

function ModelName() {
  const session = useSession();
  const name = useSessionState((state) => state.name);
  const [typed, setTyped] = useState<string | null>(null);
  return (
    <TextInput
      aria-label="Model name"
      classNames={{ input: "model-name" }}
      value={typed ?? name}
      onChange={({ target }) => {
        setTyped(target.value);
        if (target.value.trim()) session.rename(target.value.trim());
      }}
      onBlur={() => setTyped(null)}
      onKeyDown={({ key, currentTarget }) => key === "Enter" && currentTarget.blur()}
    />
  );
}

function statusOf(state: SessionState): string {
  if (state.conflict || state.failure) return "Not saved";
  return isUnsaved(state) ? "Saving…" : "Saved";
}

function SaveStatus() {
  const status = useSessionState(statusOf);
  return (
    <Text
      role="status"
      aria-label="Save status"
      size="xs"
      ml={4}
      c={status === "Not saved" ? "var(--mantine-color-error)" : "dimmed"}
    >
      {status}
    </Text>
  );
}
