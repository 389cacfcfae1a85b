import { ActionIcon, Button, Group, Popover, SegmentedControl, Stack, Text, Tooltip } from "@mantine/core";
import { useClipboard, useLocalStorage } from "@mantine/hooks";
import { IconCheck, IconCopy, IconTerminal2 } from "@tabler/icons-react";
import { BASE, useSignIn } from "../api/client";
import { type Call, curl } from "../api/curl";
import { python } from "../api/python";

const MAX_SHOWN = 1500;
const TITLE = "Copy as curl or Python";

type CopyAsCodeProps = { request: Call } | { requests: Record<string, Call> };

/** Shows an action, or several by name, as commands to copy. */
export function CopyAsCode(props: CopyAsCodeProps) {
  const calls = "request" in props ? { "The same from a terminal": props.request } : props.requests;
  return (
    <Popover width={520} position="bottom-end" shadow="md" trapFocus returnFocus>
      <Tooltip label={TITLE}>
        <Popover.Target>
          <ActionIcon aria-label={TITLE}>
            <IconTerminal2 size={15} />
          </ActionIcon>
        </Popover.Target>
      </Tooltip>
      <Popover.Dropdown className="nokey scrolls" mah="70dvh" p="sm">
        <Commands calls={calls} />
      </Popover.Dropdown>
    </Popover>
  );
}

function Commands({ calls }: { calls: Record<string, Call> }) {
  const [language, choose] = useLocalStorage({
    key: "layersmith:copy-as",
    defaultValue: "curl",
    getInitialValueInEffect: false,
  });
  const { needsToken } = useSignIn();
  const write = language === "Python" ? python : curl;
  return (
    <Stack gap="sm">
      <SegmentedControl
        size="xs"
        aria-label="Language"
        data={["curl", "Python"]}
        value={language}
        onChange={choose}
      />
      {Object.entries(calls).map(([label, call]) => (
        <Command key={`${label} ${language}`} label={label} command={write(call, BASE, needsToken)} />
      ))}
    </Stack>
  );
}

function Command({ label, command }: { label: string; command: string }) {
  const { copy, copied, error } = useClipboard();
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
          data-autofocus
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
