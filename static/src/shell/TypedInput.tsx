/** Defines the field for any value that is typed. It takes a whole value or none. */

import { TextInput, type TextInputProps } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { notifications } from "@mantine/notifications";
import { use, useEffect, useEffectEvent, useState } from "react";
import type { Parsed } from "../document/values";
import { FaultScope, useReportFault } from "./faults";

const TYPING_PAUSE_MS = 600;
const STEPS: Record<string, number> = { ArrowUp: 1, ArrowDown: -1 };

interface TypedInputProps extends Omit<TextInputProps, "value" | "onChange" | "label"> {
  label: string;
  hidesLabel?: boolean;
  value: unknown;
  /** Holds the value as text. */
  shown: string;
  read: (text: string) => Parsed;
  onChange: (value: unknown) => void;
  onEnter?: () => void;
  /** Tells whether the arrow keys count the value up and down. */
  isCount?: boolean;
}

/** Holds what is typed, which stands while the field has the focus, and after that only if it cannot be read. */
interface Draft {
  text: string;
  fault: string | undefined;
  /** Holds the value from before the typing began. */
  old: { value: unknown; shown: string };
  isLeft: boolean;
}

export function TypedInput(props: TypedInputProps) {
  const { label, hidesLabel, value, shown, read, onChange, onEnter, isCount, error, ...input } = props;
  const [draft, setDraft] = useState<Draft>();
  // Something else has set the value, such as Undo.
  if (draft?.isLeft && shown !== draft.old.shown) setDraft(undefined);
  // “0” and “1e” are on the way to good values, so a fault shows only once the typing stops.
  const [paused] = useDebouncedValue(draft, TYPING_PAUSE_MS);
  const isShown = paused === draft || !!draft?.isLeft;
  useReportFault(label, draft?.fault, isShown);
  useParting(label, draft);

  function type(text: string) {
    const old = draft?.old ?? { value, shown };
    const parsed = read(text);
    setDraft({ text, old, fault: "fault" in parsed ? parsed.fault : undefined, isLeft: false });
    if ("value" in parsed) onChange(parsed.value);
    // The first characters were taken as they came, and must not stay in force.
    else if (draft && !draft.fault) onChange(old.value);
  }
  const leave = () => setDraft(draft?.fault ? { ...draft, isLeft: true } : undefined);
  /** Notes a selection. Typing over the whole text is a new entry, so a refusal of it falls back on this one. */
  function select({ selectionStart, selectionEnd, value: text }: HTMLInputElement) {
    const isWhole = text !== "" && selectionStart === 0 && selectionEnd === text.length;
    if (isWhole && draft && !draft.fault) setDraft({ ...draft, old: { value, shown } });
  }
  function press(key: string) {
    if (isCount && STEPS[key] && typeof value === "number") {
      const next = String(value + STEPS[key]);
      if ("value" in read(next)) type(next);
    }
    if (key === "Escape" && draft?.fault) setDraft(undefined);
    if (key !== "Enter") return;
    leave();
    if (!draft?.fault) onEnter?.();
  }
  return (
    <TextInput
      {...input}
      {...(hidesLabel ? { "aria-label": label } : { label })}
      withAsterisk={false}
      autoComplete="off"
      spellCheck={false}
      value={draft?.text ?? shown}
      error={(isShown && draft?.fault) || error}
      onChange={({ target }) => type(target.value)}
      onBlur={leave}
      onSelect={({ currentTarget }) => select(currentTarget)}
      onKeyDown={({ key }) => press(key)}
    />
  );
}

/** Says what stands when a field goes with a fault, if it is outside any form and so has no action to hold back. */
function useParting(label: string, draft: Draft | undefined): void {
  const isAlone = use(FaultScope) === undefined;
  const part = useEffectEvent(() => {
    if (!isAlone || !draft?.fault) return;
    const title = draft.old.shown ? `${label} is still ${draft.old.shown}` : `${label} is unchanged`;
    notifications.show({ color: "yellow", withBorder: true, title, message: draft.fault });
  });
  useEffect(() => () => part(), []);
}
