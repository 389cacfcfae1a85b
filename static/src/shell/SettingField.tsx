/** Fields made from JSON Schemas. An empty one takes the default that it shows in grey. */

import { Checkbox, Select, SimpleGrid, TextInput } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { Fragment, type ReactNode, useState } from "react";
import { choicesOf, formatValue, type Parsed, parseValue, type Schema } from "../document/values";
import { titleOf } from "./format";
import { Message } from "./Message";
import { rangeFault } from "./range";

export type Settings = Record<string, unknown>;

export const COUNT: Schema = { type: "integer", minimum: 1 };

interface SettingFieldProps<T> {
  label: string;
  schema: Schema;
  value: T | null | undefined;
  placeholder?: string;
  required?: boolean;
  onChange: (value: T | undefined) => void;
}

const TYPING_PAUSE_MS = 600;

function read(text: string, schema: Schema): Parsed {
  const parsed = parseValue(text, schema);
  const fault = "value" in parsed && rangeFault(parsed.value, schema);
  return fault ? { fault } : parsed;
}

export function SettingField<T>({
  label,
  schema,
  value,
  placeholder,
  required,
  onChange,
}: SettingFieldProps<T>) {
  // What is typed stands while the field has the focus, and after that only if it could not be read.
  const [typed, setTyped] = useState<string | null>(null);
  const parsed = typed === null ? { value } : read(typed, schema);
  const fault = "fault" in parsed ? parsed.fault : "";
  // “0” and “1e” are on the way to good values, so a fault shows only once the typing stops.
  const [paused] = useDebouncedValue(typed, TYPING_PAUSE_MS);
  const labels = { label, description: schema.description && <Message text={schema.description} /> };
  const hint = placeholder ?? (required ? "Required" : formatValue(schema.default, ", ") || "Automatic");
  if (schema.type === "boolean") {
    return (
      <Checkbox
        {...labels}
        className="whole-row"
        checked={(value ?? schema.default) === true}
        onChange={(event) => onChange(event.target.checked as T)}
      />
    );
  }
  const choices = choicesOf(schema)?.filter((choice) => choice !== null);
  if (choices) {
    return (
      <Select
        {...labels}
        clearable
        placeholder={hint}
        data={choices.map(String)}
        value={value == null ? null : String(value)}
        onChange={(picked) => onChange(choices.find((choice) => String(choice) === picked) as T | undefined)}
      />
    );
  }
  function type(text: string) {
    setTyped(text);
    const next = read(text, schema);
    if ("value" in next) onChange(next.value as T | undefined);
  }
  return (
    <TextInput
      {...labels}
      ref={(input) => input?.setCustomValidity(fault)}
      placeholder={hint}
      required={required}
      withAsterisk={false}
      autoComplete="off"
      spellCheck={false}
      value={typed ?? formatValue(value, ", ")}
      error={paused === typed && fault}
      onChange={(event) => type(event.target.value)}
      onBlur={() => fault || setTyped(null)}
    />
  );
}

/** The settings with one changed, and without those that are not set. */
export function withSetting<T extends object>(
  settings: T | null | undefined,
  key: string,
  value: unknown,
): T {
  return Object.fromEntries(
    Object.entries({ ...settings, [key]: value }).filter(([, one]) => one != null),
  ) as T;
}

export function orNothing<T extends object>(settings: T): T | undefined {
  return Object.keys(settings).length > 0 ? settings : undefined;
}

interface SettingFieldsProps<T> {
  schema: Schema | undefined;
  values: T | null | undefined;
  omit?: string[];
  placeholder?: string;
  /** Puts something around each field. */
  wrap?: (key: string, field: ReactNode) => ReactNode;
  onChange: (values: T) => void;
}

export function SettingFields<T extends object>(props: SettingFieldsProps<T>) {
  const { schema, values, omit = [], placeholder, wrap = (_, field) => field, onChange } = props;
  const properties = Object.entries(schema?.properties ?? {}).filter(([key]) => !omit.includes(key));
  if (properties.length === 0) return null;
  return (
    <SimpleGrid cols={2} spacing="xs">
      {properties.map(([key, property]) => (
        <Fragment key={key}>
          {wrap(
            key,
            <SettingField
              label={property.title ?? titleOf(key)}
              schema={property}
              required={schema?.required?.includes(key)}
              placeholder={property.default == null ? placeholder : undefined}
              value={(values as Settings | undefined)?.[key]}
              onChange={(value) => onChange(withSetting(values, key, value))}
            />,
          )}
        </Fragment>
      ))}
    </SimpleGrid>
  );
}
