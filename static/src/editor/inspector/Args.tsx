import { ActionIcon, Group, Menu, SimpleGrid, Stack, Text, Tooltip } from "@mantine/core";
import { IconDots, IconPlus } from "@tabler/icons-react";
import { isStandIn } from "../../document/graph";
import { Marked, MarkToggle } from "../../sweeps/form/CanvasMarks";
import { markableArg } from "../../sweeps/form/marking";
import { ARGS } from "../../sweeps/space";
import { jobData, useSetup } from "../../training/setup";
import { removeArg, renameArg } from "../actions/grouping";
import { argSchemas } from "../catalogue";
import { COMMANDS } from "../commands/commands";
import { useScope } from "../session";
import { useWorkspace } from "../workspace";
import { ValueField } from "./ValueField";

export function Args() {
  const workspace = useWorkspace();
  const { body, block, path } = useScope();
  const hasData = jobData(useSetup()[0]) !== undefined;
  const standsIn = (key: string) => !block && isStandIn(body, key);
  const schemas = argSchemas(body).filter(([key]) => !(hasData && standsIn(key)));
  const describe = (key: string) =>
    standsIn(key) ? "Stands in for the data’s." : block ? `The default for $${key}.` : `Read as $${key}.`;
  return (
    <Stack gap={4}>
      <Group justify="space-between">
        <h3 className="eyebrow">Arguments</h3>
        <Tooltip label="Add an argument">
          <ActionIcon size="sm" aria-label="Add an argument" onClick={() => COMMANDS.addArg.run(workspace)}>
            <IconPlus size={14} />
          </ActionIcon>
        </Tooltip>
      </Group>
      {schemas.length === 0 && (
        <Text size="xs" c="dimmed">
          An argument is one value for many settings. The $ beside a setting makes one.
        </Text>
      )}
      <SimpleGrid cols={2} spacing="sm">
        {schemas.map(([key, schema]) => (
          <ValueField
            key={key}
            name={key}
            schema={{ ...schema, description: describe(key) }}
            value={schema.default}
            keepsValue
            corner={
              !standsIn(key) && (
                <>
                  {!block && <MarkToggle markable={markableArg(workspace, key)} isStop />}
                  <ArgMenu name={key} />
                </>
              )
            }
            onChange={(value) => workspace.session.edit({ kind: "setArg", key, value }, `${path} $${key}`)}
          />
        ))}
      </SimpleGrid>
      {!block && <Marked paths={schemas.map(([key]) => ARGS + key)} />}
    </Stack>
  );
}

function ArgMenu({ name }: { name: string }) {
  const workspace = useWorkspace();
  return (
    <Menu returnFocus={false}>
      <Menu.Target>
        <ActionIcon size="xs" aria-label={`Actions for $${name}`}>
          <IconDots size={13} />
        </ActionIcon>
      </Menu.Target>
      <Menu.Dropdown>
        <Menu.Item onClick={() => renameArg(workspace, name)}>Rename…</Menu.Item>
        <Menu.Item onClick={() => removeArg(workspace, name)}>Remove, and write its value out</Menu.Item>
      </Menu.Dropdown>
    </Menu>
  );
}
