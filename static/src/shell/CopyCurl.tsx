import { ActionIcon, Button, Group, Popover, Stack, Text, Tooltip } from "@mantine/core";
import { useClipboard } from "@mantine/hooks";
import { IconCheck, IconCopy, IconTerminal2 } from "@tabler/icons-react";
import { BASE, useSignIn } from "../api/client";
import { type Call, curl } from "../api/curl";

const MAX_SHOWN = 1500;

type CopyCurlProps = { request: Call } | { requests: Record<string, Call> };

/** Shows an action, or several by name, as commands to copy. */
export function CopyCurl(props: CopyCurlProps) {
  const calls = "request" in props ? { "The same from a terminal": props.request } : props.requests;
  return (
    <Popover width={520} position="bottom-end" shadow="md" trapFocus returnFocus>
      <Tooltip label="Copy as curl">
        <Popover.Target>
          <ActionIcon aria-label="Copy as curl">
            <IconTerminal2 size={15} />
          </ActionIcon>
        </Popover.Target>
      </Tooltip>
      <Popover.Dropdown className="nokey scrolls" mah="70dvh" p="sm">
        <Stack gap="sm">
          {Object.entries(calls).map(([label, call]) => (
            <Command key={label} label={label} call={call} />
          ))}
        </Stack>
      </Popover.Dropdown>
    </Popover>
  );
}

function Command({ label, call }: { label: string; call: Call }) {
  const { copy, copied, error } = useClipboard();
  const command = curl(call, BASE, useSignIn().needsToken);
  // A browser lends its clipboard only to localhost and HTTPS, so elsewhere the text must be whole.
  const shown = command.length > MAX_SHOWN && !error ? `${command.slice(0, MAX_SHOWN)}…` : command;
  return (
    <Stack gap={4} role="group" aria-label={label}>
      <Group justify="space-between">
        <Text size="xs" fw={500}>
          {error ? "This browser does not allow copying. Select the text instead." : label}
        </Text>
        <Button
          variant="default"
          size="compact-xs"
          leftSection={copied ? <IconCheck size={13} /> : <IconCopy size={13} />}
          onClick={() => copy(command)}
        >
          {copied ? "Copied" : "Copy"}
        </Button>
      </Group>
      <pre className="command">{shown}</pre>
    </Stack>
  );
}
