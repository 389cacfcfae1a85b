import { ActionIcon, Divider, Group, Menu, Text, TextInput, Tooltip } from "@mantine/core";
import { IconDots } from "@tabler/icons-react";
import { useState } from "react";
import { CommandItems } from "./commands/CommandItems";
import { COMMANDS, type CommandId } from "./commands/commands";
import { keysOf } from "./commands/Keys";
import { isUnsaved, type SessionState, useSession, useSessionState } from "./session";
import { useWorkspace } from "./workspace";

export function Toolbar() {
  return (
    <Group gap={4} wrap="nowrap" flex={1} miw={0}>
      <ModelName />
      <SaveStatus />
      <Tool id="undo" ml="auto" />
      <Tool id="redo" />
      <Tool id="history" />
      <Tool id="source" />
      <Tool id="tidy" />
      <Tool id="palette" />
      <Menu>
        <Menu.Target>
          <ActionIcon aria-label="More actions">
            <IconDots size={16} />
          </ActionIcon>
        </Menu.Target>
        <Menu.Dropdown>
          <CommandItems
            groups={[
              ["export", "import"],
              ["png", "svg"],
              ["names", "shortcuts"],
            ]}
          />
        </Menu.Dropdown>
      </Menu>
      <Divider orientation="vertical" my={6} ml={4} />
    </Group>
  );
}

function Tool({ id, ml }: { id: CommandId; ml?: "auto" }) {
  const workspace = useWorkspace();
  const { label, Icon, keys, when, run } = COMMANDS[id];
  const isOff = useSessionState(() => when?.(workspace) === false);
  return (
    <Tooltip label={keys ? `${label} (${keysOf(keys[0]).join("+")})` : label}>
      <ActionIcon className="tool" aria-label={label} ml={ml} disabled={isOff} onClick={() => run(workspace)}>
        <Icon size={16} />
      </ActionIcon>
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
      miw={0}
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
  if (state.conflict || state.failure || state.isDeleted) return "Not saved";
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
