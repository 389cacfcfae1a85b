import { TextInput, type TextInputProps } from "@mantine/core";
import { useState } from "react";
import { focusCanvas } from "../canvas/view";

interface NameInputProps extends TextInputProps {
  current: string;
  faultOf: (name: string) => string | null;
  onRename: (name: string) => void;
}

/** Edits a name, which takes effect when the focus leaves, since each letter on the way would be a rename too. */
export function NameInput({ current, faultOf, onRename, ...props }: NameInputProps) {
  const [typed, setTyped] = useState<string>();
  const name = typed?.trim() ?? current;
  const fault = name === current ? null : faultOf(name);
  function commit() {
    if (fault) return;
    setTyped(undefined);
    if (name !== current) onRename(name);
  }
  return (
    <TextInput
      {...props}
      spellCheck={false}
      autoComplete="off"
      value={typed ?? current}
      error={fault}
      onChange={(event) => setTyped(event.target.value)}
      onBlur={commit}
      onKeyDown={({ key }) => key === "Enter" && !fault && focusCanvas()}
    />
  );
}
