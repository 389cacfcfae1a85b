import { Menu } from "@mantine/core";
import { Fragment } from "react";
import { useWorkspace } from "../workspace";
import { COMMANDS, type CommandId, isAvailable } from "./commands";
import { Keys } from "./Keys";

/** Shows commands as the items of a menu, with a line between the groups. */
export function CommandItems({
  groups,
  hidesUnavailable = false,
}: {
  groups: CommandId[][];
  hidesUnavailable?: boolean;
}) {
  const workspace = useWorkspace();
  const shown = groups
    .map((ids) =>
      ids.map((id) => COMMANDS[id]).filter((command) => !hidesUnavailable || isAvailable(workspace, command)),
    )
    .filter((commands) => commands.length > 0);
  return shown.map((commands, index) => (
    <Fragment key={commands[0]?.label}>
      {index > 0 && <Menu.Divider />}
      {commands.map((command) => (
        <Menu.Item
          key={command.label}
          py={5}
          disabled={!isAvailable(workspace, command)}
          leftSection={<command.Icon className="family-icon" size={15} stroke={1.7} />}
          rightSection={command.keys && <Keys keys={command.keys[0]} />}
          onClick={() => command.run(workspace)}
        >
          {command.label}
        </Menu.Item>
      ))}
    </Fragment>
  ));
}
