/** A form acts once for each press, and only while all of its fields hold whole values. */

import { Button, type ButtonProps, Stack, type StackProps, Text } from "@mantine/core";
import { createContext, type FormEvent, type MouseEvent, use, useRef } from "react";
import { type Fault, FaultScope, useFaults } from "./faults";

const Faults = createContext<Fault[]>([]);

interface FormProps extends StackProps {
  /** Starts the action, and calls `onSettled` when it has ended. It is missing while there is nothing to do. */
  action: ((until: { onSettled: () => void }) => void) | undefined;
}

export function Form({ action, children, ...stack }: FormProps) {
  const { faults, report } = useFaults();
  // A second Enter can come before the render that disables the button.
  const isBusy = useRef(false);
  function submit(event: FormEvent) {
    event.preventDefault();
    if (!action || faults.length > 0 || isBusy.current) return;
    isBusy.current = true;
    action({ onSettled: () => (isBusy.current = false) });
  }
  return (
    <Stack component="form" gap="xs" {...stack} onSubmit={submit}>
      <FaultScope value={report}>
        <Faults value={faults}>{children}</Faults>
      </FaultScope>
    </Stack>
  );
}

/** Returns a handler that ignores the second click of a double click, however fast the first ended. */
export function firstClick(onClick?: () => void) {
  return (event: MouseEvent) => (event.detail > 1 ? event.preventDefault() : onClick?.());
}

/** Shows a button that makes something, and only once for a double click. */
export function ActionButton({
  onClick,
  ...button
}: ButtonProps & { type?: "submit"; onClick?: () => void }) {
  return <Button {...button} onClick={firstClick(onClick)} />;
}

export function Submit({ disabled, ...button }: ButtonProps) {
  const faults = use(Faults);
  return <ActionButton {...button} type="submit" disabled={disabled || faults.length > 0} />;
}

/** Says why the form is held back, for a form whose fields may be out of view. */
export function FormFaults() {
  return <FaultList faults={use(Faults)} />;
}

export function FaultList({ faults }: { faults: Fault[] }) {
  const lines = new Set(faults.flatMap(({ label, reason }) => (reason ? `${label}: ${reason}` : [])));
  return [...lines].map((line) => (
    <Text key={line} size="xs" c="var(--mantine-color-error)" role="alert">
      {line}
    </Text>
  ));
}
