import { Button, Popover, Stack, Text, TextInput, VisuallyHidden } from "@mantine/core";
import { useState } from "react";
import type { TableOptions } from "../api/types";
import { Pager, usePaging } from "../shell/paging";
import { orNothing, withSetting } from "../shell/SettingField";

const PAGE_SIZE = 10;

interface ClassNamesProps {
  column: string;
  classes: string[];
  options: TableOptions;
  onChange: (options: TableOptions) => void;
}

/** Gives a column's classes new names. Two with one name become one class. */
export function ClassNames({ column, classes, options, onChange }: ClassNamesProps) {
  const [search, setSearch] = useState("");
  const paging = usePaging(PAGE_SIZE);
  const renames = new Map(Object.entries(options.classes?.[column] ?? {}));
  const found = classes.filter((name) => name.toLowerCase().includes(search.toLowerCase()));
  function rename(old: string, name: string) {
    const changed = withSetting(options.classes?.[column], old, name || undefined);
    const all = withSetting(options.classes, column, orNothing(changed));
    onChange(withSetting(options, "classes", orNothing(all)));
  }
  return (
    <Popover width={380} position="bottom-start" shadow="md" trapFocus returnFocus>
      <Popover.Target>
        <Button variant="subtle" size="compact-xs">
          Rename classes<VisuallyHidden> of {column}</VisuallyHidden>
          {renames.size > 0 && ` (${renames.size})`}
        </Button>
      </Popover.Target>
      <Popover.Dropdown className="scrolls" mah="60dvh" p="sm">
        <Stack gap={6}>
          <Text size="xs" c="dimmed">
            Give two classes the same name to merge them.
          </Text>
          {classes.length > PAGE_SIZE && (
            <TextInput
              aria-label="Find a class"
              placeholder="Find a class"
              value={search}
              onChange={(event) => setSearch(event.currentTarget.value)}
            />
          )}
          {paging.cut(found).map((name) => (
            <TextInput
              key={name}
              label={name}
              aria-label={`New name of ${name}`}
              placeholder="Keep this name"
              value={renames.get(name) ?? ""}
              onChange={(event) => rename(name, event.currentTarget.value)}
            />
          ))}
          <Pager paging={paging} total={found.length} />
        </Stack>
      </Popover.Dropdown>
    </Popover>
  );
}
