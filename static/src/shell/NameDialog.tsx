import { Button, Group, Stack, TextInput } from "@mantine/core";
import { modals } from "@mantine/modals";
import { useMutation } from "@tanstack/react-query";
import { type FormEvent, useState } from "react";
import type { ApiError } from "../api/client";
import { CopyAsCode } from "./CopyAsCode";
import { Message } from "./Message";

interface NameDialogProps {
  label: string;
  description?: string;
  name: string;
  /** Names what is renamed, under `/api`. */
  path: string;
  /** Renames the item. `move` takes the name from whatever has it. */
  rename: (name: string | null, move: boolean) => Promise<unknown>;
  canClear?: boolean;
  explain?: (error: ApiError) => string;
}

export function askForName(title: string, props: NameDialogProps): void {
  modals.open({ title, children: <NameDialog {...props} /> });
}

function NameDialog({ label, description, name, path, rename, canClear, explain }: NameDialogProps) {
  const [typed, setTyped] = useState(name);
  const wanted = typed.trim() || null;
  const naming = useMutation<unknown, ApiError, boolean>({
    mutationFn: (move) => rename(wanted, move),
    onSuccess: () => modals.closeAll(),
  });
  function submit(event: FormEvent) {
    event.preventDefault();
    naming.mutate(false);
  }
  return (
    <Stack component="form" gap="sm" onSubmit={submit}>
      <TextInput
        data-autofocus
        label={label}
        description={description}
        required={!canClear}
        withAsterisk={false}
        value={typed}
        error={naming.error && <Message text={explain?.(naming.error) ?? naming.error.message} />}
        onChange={(event) => {
          setTyped(event.target.value);
          naming.reset();
        }}
      />
      <Group justify="flex-end" gap="xs">
        <CopyAsCode request={{ method: "PATCH", path, body: { name: wanted } }} />
        {naming.error?.status === 409 && (
          <Button variant="default" onClick={() => naming.mutate(true)}>
            Move the name here
          </Button>
        )}
        <Button type="submit" loading={naming.isPending}>
          Save
        </Button>
      </Group>
    </Stack>
  );
}
