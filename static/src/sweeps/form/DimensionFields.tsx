/** The range or the list that is tried for one setting. */

import {
  Checkbox,
  CloseButton,
  Group,
  MultiSelect,
  SegmentedControl,
  Text,
  TextInput,
  Tooltip,
} from "@mantine/core";
import { useState } from "react";
import { choicesOf, type Parsed } from "../../document/values";
import { Message } from "../../shell/Message";
import { type Dimension, dimensionFault, formatSetting, type Interval, settingTitle } from "../space";
import { useMarks } from "./marks";
import { converted, isWhole } from "./proposals";
import type { Subject } from "./subjects";
import { formatValues, readValue, readValues } from "./typed";

export function editorId(path: string): string {
  return `search-${path}`;
}

interface FieldsProps<T> {
  title: string;
  subject: Subject;
  dimension: T;
  fault: string | undefined;
  onChange: (dimension: Dimension) => void;
}

/** `refusal` is what the server said of this dimension. */
export function DimensionFields({ path, refusal }: { path: string; refusal?: string }) {
  const { subjects, space, set } = useMarks();
  const [subject, dimension, title] = [subjects.get(path), space[path], settingTitle(path)];
  if (!subject || !dimension) return null;
  const fault = dimensionFault(dimension);
  const fields = { title, subject, fault, onChange: (next: Dimension) => set(path, next) };
  const isList = Array.isArray(dimension);
  const isNumber = !choicesOf(subject.schema) && typeof (subject.value ?? 0) === "number";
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
            onChange={() => set(path, converted(dimension, subject))}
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

function ListField({ title, subject: { schema }, dimension, fault, onChange }: FieldsProps<unknown[]>) {
  const label = `Values of ${title}`;
  const choices = choicesOf(schema);
  if (!choices) {
    return (
      <TypedInput
        label={label}
        shown={formatValues(dimension)}
        outerFault={fault}
        read={(text) => readValues(text, schema)}
        onRead={(values) => onChange(values as unknown[])}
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

function Ends({ title, subject, dimension, fault, onChange }: FieldsProps<Interval>) {
  const { anyOf = [subject.schema] } = subject.schema;
  const schema = anyOf.find(({ type }) => type === (isWhole(subject.schema) ? "integer" : "number")) ?? {};
  const end = (key: "low" | "high", word: string) => (
    <TypedInput
      label={`${title} ${word}`}
      shown={String(dimension[key])}
      outerFault={fault}
      read={(text) => readValue(text, schema)}
      onRead={(value) => onChange({ ...dimension, [key]: value })}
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

interface TypedInputProps {
  label: string;
  shown: string;
  /** Of the whole dimension. It is told elsewhere, but holds the form back from here. */
  outerFault: string | undefined;
  read: (text: string) => Parsed;
  onRead: (value: unknown) => void;
}

function TypedInput({ label, shown, outerFault, read, onRead }: TypedInputProps) {
  // What is typed stands while the field has the focus, and after that only if it could not be read.
  const [typed, setTyped] = useState<string | null>(null);
  const [isLeft, setLeft] = useState(false);
  const parsed = typed === null ? undefined : read(typed);
  const fault = parsed && "fault" in parsed ? parsed.fault : undefined;
  function type(text: string) {
    setTyped(text);
    setLeft(false);
    const next = read(text);
    if ("value" in next) onRead(next.value);
  }
  return (
    <TextInput
      aria-label={label}
      ref={(input) => input?.setCustomValidity(fault ?? outerFault ?? "")}
      autoComplete="off"
      spellCheck={false}
      value={typed ?? shown}
      error={(isLeft && fault) || !!outerFault}
      onChange={({ target }) => type(target.value)}
      onBlur={() => (fault ? setLeft(true) : setTyped(null))}
    />
  );
}
