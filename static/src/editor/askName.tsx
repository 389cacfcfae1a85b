import { Button, Group, TextInput } from "@mantine/core";
import { modals } from "@mantine/modals";
import { type FormEvent, useState } from "react";

interface Question {
  title: string;
  label: string;
  description?: string;
  verb: string;
  suggested: string;
  faultOf: (name: string) => string | null;
  act: (name: string) => void;
}

export function askName(question: Question): void {
  modals.open({
    title: question.title,
    size: "sm",
    transitionProps: { duration: 0 },
    children: <NameForm {...question} />,
  });
}

function NameForm({ label, description, verb, suggested, faultOf, act }: Question) {
  const [typed, setTyped] = useState(suggested);
  const fault = faultOf(typed.trim());
  function submit(event: FormEvent) {
    event.preventDefault();
    if (fault) return;
    modals.closeAll();
    act(typed.trim());
  }
  return (
    <form onSubmit={submit}>
      <TextInput
        data-autofocus
        label={label}
        description={description}
        spellCheck={false}
        autoComplete="off"
        value={typed}
        error={fault}
        onFocus={(event) => event.target.select()}
        onChange={(event) => setTyped(event.target.value)}
      />
      <Group justify="flex-end" mt="md">
        <Button type="submit" disabled={fault !== null}>
          {verb}
        </Button>
      </Group>
    </form>
  );
}
