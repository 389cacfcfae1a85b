import { ActionIcon, Checkbox, Menu, Select, Text, Tooltip } from "@mantine/core";
import { IconChevronDown, IconCurrencyDollar } from "@tabler/icons-react";
import type { ReactNode } from "react";
import { choicesOf, formatValue, isExpression, type Schema, takesNone, wordsOf } from "../../document/values";
import { titleOf } from "../../shell/format";
import { parseInRange } from "../../shell/range";
import { steady } from "../../shell/steady";
import { TypedInput } from "../../shell/TypedInput";
import { focusCanvas } from "../canvas/view";

interface FieldProps {
  name: string;
  schema: Schema;
  value: unknown;
  required?: boolean;
  /** Tells whether the field has no default to fall back on, and so cannot be emptied. */
  keepsValue?: boolean;
  /** Lists the args that the value may read. */
  offers?: Offer[];
  /** Is shown at the right of the label. */
  corner?: ReactNode;
  onChange: (value: unknown) => void;
  /** Turns the value into an arg. */
  onExtract?: () => void;
}

export interface Offer {
  value: string;
  note: string;
}

const CHOICE_LABELS = new Map<unknown, string>([
  [null, "Automatic"],
  [true, "Yes"],
  [false, "No"],
]);

/** Names lists that are no shapes, and would be misread with × between their items. */
const COMMA_LISTS = ["axes", "sizes", "padding"];

export function ValueField(props: FieldProps) {
  const { corner, onExtract, ...control } = props;
  const { name, schema, value } = props;
  return (
    <div
      className="setting"
      data-field={name}
      data-wide={(schema.type === "boolean" && !isExpression(value)) || undefined}
    >
      <SteadyControl {...control} />
      <div className="setting-corner">
        {corner}
        {onExtract && <ExtractButton name={name} onClick={onExtract} />}
      </div>
    </div>
  );
}

const ExtractButton = steady(({ name, onClick }: { name: string; onClick: () => void }) => (
  // The keyboard has a command for this, and so passes from field to field.
  <Tooltip label="Turn into an argument">
    <ActionIcon
      size="xs"
      tabIndex={-1}
      aria-label={`Turn ${titleOf(name)} into an argument`}
      onClick={onClick}
    >
      <IconCurrencyDollar size={13} />
    </ActionIcon>
  </Tooltip>
));

// Each key in one field renders the whole form, whose other fields would delay the new shapes.
const SteadyControl = steady(Control);

/** Shows the control that suits a property's schema. */
function Control(props: FieldProps) {
  const { name, schema, value, onChange } = props;
  const labels = { label: schema.title ?? titleOf(name), description: schema.description };
  const shown = value ?? schema.default;
  if (schema.type === "boolean" && !isExpression(value)) {
    return (
      <Checkbox {...labels} checked={shown === true} onChange={(event) => onChange(event.target.checked)} />
    );
  }
  const choices = choicesOf(schema);
  if (choices && !isExpression(value)) {
    const pick = (picked: string | null) => {
      const choice = choices.find((one) => String(one) === picked);
      onChange(choice === null && !takesNone(schema) ? undefined : choice);
    };
    const data = choices.map((one) => ({ value: String(one), label: CHOICE_LABELS.get(one) ?? String(one) }));
    return (
      <Select
        {...labels}
        data={data}
        value={String(value === undefined ? schema.default : value)}
        onChange={pick}
      />
    );
  }
  return <TypedField {...props} {...labels} />;
}

/** Returns what the field can hold besides a typed number: its own words, and the args that fit it. */
function offersFor({ schema, offers = [] }: FieldProps): Offer[] {
  const words = [...wordsOf(schema), ...(takesNone(schema) ? ["none"] : [])];
  return [...words.map((value) => ({ value, note: "" })), ...offers];
}

function TypedField(props: FieldProps & { label: string; description?: string }) {
  const { name, label, description, schema, value, required, keepsValue, onChange } = props;
  const offers = offersFor(props);
  const read = (text: string) =>
    keepsValue && !text.trim() ? { fault: "Enter a value." } : parseInRange(text, schema);
  const pick = (offered: string) => onChange(offered === "none" && takesNone(schema) ? null : offered);
  const shown =
    value === null && takesNone(schema)
      ? "none"
      : formatValue(value, COMMA_LISTS.includes(name) ? ", " : undefined);
  const note = offers.find((offer) => offer.value === value)?.note;
  return (
    <TypedInput
      label={label}
      description={note ? `${note}.` : description}
      placeholder={required ? "Required" : formatValue(schema.default) || "Automatic"}
      value={value}
      shown={shown}
      read={read}
      onChange={onChange}
      onEnter={focusCanvas}
      styles={isExpression(value) ? { input: { color: "var(--accent)", fontWeight: 500 } } : undefined}
      rightSection={offers.length > 0 && <Offers label={label} offers={offers} onPick={pick} />}
    />
  );
}

function Offers({
  label,
  offers,
  onPick,
}: {
  label: string;
  offers: Offer[];
  onPick: (value: string) => void;
}) {
  return (
    <Menu>
      <Menu.Target>
        <ActionIcon size="sm" aria-label={`Choices for ${label}`}>
          <IconChevronDown size={14} />
        </ActionIcon>
      </Menu.Target>
      <Menu.Dropdown>
        {offers.map(({ value, note }) => (
          <Menu.Item key={value} onClick={() => onPick(value)}>
            <Text size="sm" fw={500}>
              {value}
            </Text>
            <Text size="xs" c="dimmed">
              {note}
            </Text>
          </Menu.Item>
        ))}
      </Menu.Dropdown>
    </Menu>
  );
}
