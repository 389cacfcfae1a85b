/** Edits the range or the list that is tried for one setting. */

import { Checkbox, CloseButton, Group, MultiSelect, SegmentedControl, Text, Tooltip } from "@mantine/core";
import { choicesOf } from "../../document/values";
import { useReportFault } from "../../shell/faults";
import { Message } from "../../shell/Message";
import { TypedInput } from "../../shell/TypedInput";
import { type Dimension, dimensionFault, formatSetting, type Interval, settingTitle } from "../space";
import { converted, isWhole } from "./defaultDimensions";
import type { Hyperparameter } from "./hyperparameters";
import { useMarks } from "./marks";
import { formatValues, readValue, readValues } from "./typed";

export function editorId(path: string): string {
  return `search-${path}`;
}

interface FieldsProps<T> {
  title: string;
  hyperparameter: Hyperparameter;
  dimension: T;
  fault: string | undefined;
  onChange: (dimension: Dimension) => void;
}

/** Edits one dimension of a search. `refusal` is what the server said of it. */
export function DimensionFields({ path, refusal }: { path: string; refusal?: string }) {
  const { hyperparameters, space, set } = useMarks();
  const [hyperparameter, dimension, title] = [hyperparameters.get(path), space[path], settingTitle(path)];
  const fault = dimension && dimensionFault(dimension);
  useReportFault(title, fault);
  if (!hyperparameter || !dimension) return null;
  const fields = { title, hyperparameter, fault, onChange: (next: Dimension) => set(path, next) };
  const isList = Array.isArray(dimension);
  const isNumber = !choicesOf(hyperparameter.schema) && typeof (hyperparameter.value ?? 0) === "number";
  return (
    <fieldset id={editorId(path)} className="dimension whole-row" aria-label={`Search of ${title}`}>
      <Group gap={4} wrap="nowrap">
        <Text size="xs" fw={500} flex={1} truncate>
          {title}
        </Text>
        {isNumber && (
          <SegmentedControl
            aria-label={`What to try for ${title}`}
            data={["Range", "List"]}
            value={isList ? "List" : "Range"}
            onChange={() => set(path, converted(dimension, hyperparameter))}
          />
        )}
        <CloseButton size="sm" aria-label={`Stop searching ${title}`} onClick={() => set(path, undefined)} />
      </Group>
      <div className="dimension-values">
        {isList ? (
          <ListField {...fields} dimension={dimension} />
        ) : (
          <Ends {...fields} dimension={dimension} />
        )}
      </div>
      <Refused message={fault ?? refusal} />
    </fieldset>
  );
}

export function Refused({ message }: { message: string | undefined }) {
  return (
    message && (
      <Text ref={reveal} size="xs" c="var(--mantine-color-error)" role="alert">
        <Message text={message} />
      </Text>
    )
  );
}

function reveal(element: HTMLElement | null): void {
  element?.scrollIntoView({ block: "nearest" });
}

function ListField({
  title,
  hyperparameter: { schema },
  dimension,
  fault,
  onChange,
}: FieldsProps<unknown[]>) {
  const label = `Values of ${title}`;
  const choices = choicesOf(schema);
  if (!choices) {
    return (
      <TypedInput
        label={label}
        hidesLabel
        value={dimension}
        shown={formatValues(dimension)}
        error={!!fault}
        read={(text) => readValues(text, schema)}
        onChange={(values) => onChange(values as unknown[])}
      />
    );
  }
  const all = [...new Set([...choices, ...dimension])];
  return (
    <MultiSelect
      aria-label={label}
      searchable
      error={!!fault}
      comboboxProps={{ keepMounted: false }}
      data={all.map((choice) => ({ value: String(choice), label: formatSetting(choice) }))}
      value={dimension.map(String)}
      onChange={(picked) => onChange(all.filter((choice) => picked.includes(String(choice))))}
    />
  );
}

function Ends({ title, hyperparameter, dimension, fault, onChange }: FieldsProps<Interval>) {
  const { anyOf = [hyperparameter.schema] } = hyperparameter.schema;
  const schema =
    anyOf.find(({ type }) => type === (isWhole(hyperparameter.schema) ? "integer" : "number")) ?? {};
  const end = (key: "low" | "high", word: string) => (
    <TypedInput
      label={`${title} ${word}`}
      shown={String(dimension[key])}
      hidesLabel
      value={dimension[key]}
      error={!!fault}
      read={(text) => readValue(text, schema)}
      onChange={(value) => onChange({ ...dimension, [key]: value })}
    />
  );
  return (
    <div className="dimension-ends">
      {end("low", "from")}
      <span>to</span>
      {end("high", "to")}
      <Tooltip
        refProp="rootRef"
        label="Tries small values as often as large ones: 1 to 10 as much as 10 to 100."
      >
        <Checkbox
          label="Log scale"
          checked={!!dimension.log}
          onChange={({ target }) => onChange({ ...dimension, log: target.checked })}
        />
      </Tooltip>
    </div>
  );
}
