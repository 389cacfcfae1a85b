/** Shows the options for reading a table, named as the server's messages name them. What was detected shows in grey. */

import { Autocomplete, Select, SimpleGrid, Space, Stack, TagsInput } from "@mantine/core";
import type { TableOptions } from "../api/types";
import { titleOf } from "../shell/format";
import { SettingField, withSetting } from "../shell/SettingField";
import { ClassNames } from "./ClassNames";

export type Reading = Record<string, unknown>;

interface Choice {
  key: keyof TableOptions;
  names: Record<string, string>;
  /** Says what happens where the option is not set, if nothing is detected for it. */
  otherwise?: string;
}

const ENCODINGS = [
  "utf-8",
  "utf-16",
  "cp1252",
  "cp1250",
  "cp1251",
  "latin-1",
  "cp932",
  "gb18030",
  "big5",
  "cp949",
];
const SEPARATORS: Record<string, string> = {
  ",": "comma",
  ";": "semicolon",
  "\t": "tab",
  " ": "space",
  "|": "|",
  none: "none",
};

const CHOICES: Choice[] = [
  { key: "decimal", names: { ".": "Point: 1.5", ",": "Comma: 1,5" } },
  {
    key: "date_order",
    names: { ymd: "Year, month, day", dmy: "Day, month, year", mdy: "Month, day, year" },
  },
  {
    key: "quoting",
    names: { double: "Double quotes", single: "Single quotes", backslash: "With backslashes", none: "None" },
  },
  {
    key: "bad_rows",
    names: { skip: "Skip them", keep: "Keep them" },
    otherwise: "Refuse the file",
  },
  { key: "unnamed_column", names: { first: "The first", last: "The last" } },
  { key: "bad_cells", names: { gap: "Read as missing" }, otherwise: "Refuse the file" },
  { key: "keep_labels", names: { true: "NA is a class" }, otherwise: "NA may be missing" },
];

interface OptionFieldsProps {
  options: TableOptions;
  reading?: Reading | null;
  columns: number;
  onChange: (options: TableOptions) => void;
}

export function OptionFields({ options, reading, columns, onChange }: OptionFieldsProps) {
  const set = (key: keyof TableOptions, value: unknown) => onChange(withSetting(options, key, value));
  function detected(key: string, names: Record<string, string> = {}): string | undefined {
    return reading?.[key] == null ? undefined : (names[String(reading[key])] ?? String(reading[key]));
  }
  const typed = (key: "encoding" | "separator", names?: Record<string, string>) => ({
    placeholder: detected(key, names) ?? "Detect",
    value: options[key] ?? "",
    onChange: (value: string) => set(key, value || undefined),
  });
  const sheets = (reading?.sheets ?? []) as string[];
  const isProse = options.prose ?? reading?.format === "prose";
  const readAs = (!reading || ["csv", "prose", null].includes(reading.format as string | null)) && (
    <Select
      label="Read as"
      clearable
      placeholder={isProse ? "Prose" : "A table"}
      data={[
        { value: "true", label: "Prose" },
        { value: "false", label: "A table" },
      ]}
      value={options.prose == null ? null : String(options.prose)}
      onChange={(value) =>
        onChange({ encoding: options.encoding, prose: value ? value === "true" : undefined })
      }
    />
  );
  if (isProse) {
    return (
      <SimpleGrid cols={columns} spacing="xs">
        <Autocomplete label="Encoding" data={ENCODINGS} {...typed("encoding")} />
        {readAs}
      </SimpleGrid>
    );
  }
  return (
    <SimpleGrid cols={columns} spacing="xs" verticalSpacing={6}>
      {sheets.length > 0 ? (
        <Select
          label="Sheet"
          clearable
          data={sheets}
          placeholder={detected("sheet") ?? "Choose one"}
          value={options.sheet ?? null}
          onChange={(sheet) => set("sheet", sheet)}
        />
      ) : (
        <>
          <Autocomplete label="Encoding" data={ENCODINGS} {...typed("encoding")} />
          <Autocomplete
            label="Separator"
            data={Object.values(SEPARATORS)}
            {...typed("separator", SEPARATORS)}
          />
        </>
      )}
      <SettingField
        label="Header row (0 for none)"
        schema={{ type: "integer" }}
        placeholder={detected("header_row") ?? "Detect"}
        value={options.header_row}
        onChange={(line) => set("header_row", line)}
      />
      {CHOICES.map(({ key, names, otherwise = "Detect" }) => (
        <Select
          key={key}
          label={titleOf(key)}
          clearable
          placeholder={detected(key, names) ?? otherwise}
          data={Object.entries(names).map(([value, label]) => ({ value, label }))}
          value={options[key] == null ? null : String(options[key])}
          onChange={(value) => set(key, value === "true" || value)}
        />
      ))}
      <SettingField
        label="Skip lines"
        schema={{ type: "string" }}
        placeholder="Such as 2,40-45"
        value={options.skip_lines}
        onChange={(lines) => set("skip_lines", lines)}
      />
      <TagsInput
        label="Missing values"
        placeholder={options.gaps ? undefined : "Such as -999"}
        value={options.gaps ?? []}
        onChange={(gaps) => set("gaps", gaps.length > 0 ? gaps : undefined)}
      />
      {readAs}
    </SimpleGrid>
  );
}

interface TypeFieldProps {
  column: { name: string; type: string; classes?: string[] | null };
  options: TableOptions;
  showsLabel?: boolean;
  onChange: (options: TableOptions) => void;
}

const CELL_TYPES = ["number", "category", "text", "date"];
const GRID_TYPES = ["image", "mask", "array"];

export function TypeField({
  column: { name, type, classes },
  options,
  showsLabel,
  onChange,
}: TypeFieldProps) {
  const chosen = options.types?.[name] ?? type;
  return (
    <Stack gap={2} align="flex-start">
      <Select
        miw={104}
        w="100%"
        label={showsLabel ? name : undefined}
        aria-label={`Type of ${name}`}
        data={[GRID_TYPES, CELL_TYPES].find((types) => types.includes(type)) ?? [type]}
        value={chosen}
        onChange={(kind) =>
          onChange({
            ...options,
            types: withSetting(options.types, name, kind),
            classes: options.classes && withSetting(options.classes, name, undefined),
          })
        }
      />
      {classes && ["category", "boxes"].includes(type) && chosen === type ? (
        <ClassNames column={name} classes={classes} options={options} onChange={onChange} />
      ) : (
        <Space h={22} />
      )}
    </Stack>
  );
}
