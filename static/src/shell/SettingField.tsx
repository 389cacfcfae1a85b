/** Makes fields from JSON Schemas. An empty one takes the default that it shows in grey. */

import { Checkbox, Select, SimpleGrid } from "@mantine/core";
import { Fragment, type ReactNode } from "react";
import { choicesOf, formatValue, isExpression, type Parsed, type Schema } from "../document/values";
import { titleOf } from "./format";
import { Message } from "./Message";
import { parseInRange } from "./range";
import { useLabelled } from "./refusals";
import { TypedInput } from "./TypedInput";

export type Settings = Record<string, unknown>;

export const COUNT: Schema = { type: "integer", minimum: 1 };

interface SettingFieldProps<T> {
  label: string;
  schema: Schema;
  value: T | null | undefined;
  placeholder?: string;
  required?: boolean;
  /** Suits a field that opens with the focus and a suggestion, which typing should replace. */
  selectsOnFocus?: boolean;
  onChange: (value: T | undefined) => void;
}

function read(text: string, schema: Schema, required?: boolean): Parsed {
  if (required && !text.trim()) return { fault: "Enter a value." };
  if (isExpression(text) && schema.type !== "string")
    return { fault: "Enter the value itself, not an argument." };
  return parseInRange(text, schema);
}

export function SettingField<T>({
  label,
  schema,
  value,
  placeholder,
  required,
  selectsOnFocus,
  onChange,
}: SettingFieldProps<T>) {
  const labelled = useLabelled();
  const labels = {
    ...labelled(label),
    description: schema.description && <Message text={schema.description} />,
  };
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
  return (
    <TypedInput
      {...labels}
      placeholder={hint}
      required={required}
      value={value}
      shown={formatValue(value, ", ")}
      isCount={schema.type === "integer"}
      onFocus={({ target }) => selectsOnFocus && target.select()}
      read={(text) => read(text, schema, required)}
      onChange={(next) => onChange(next as T | undefined)}
    />
  );
}

/** Returns the settings with one changed, and without those that are not set. */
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
