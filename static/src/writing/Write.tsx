/** Tries a language model: it continues what a person types. */

import "./writing.css";

import { Button, Group, SimpleGrid, Stack, Text, Textarea } from "@mantine/core";
import { IconPlayerPlay, IconPlayerStop } from "@tabler/icons-react";
import { useState } from "react";
import { scriptPath } from "../checkpoints/actions";
import { useEnteredSample } from "../checkpoints/enteredSamples";
import type { ScoringProps } from "../checkpoints/Threshold";
import type { Schema } from "../document/values";
import { CopyAsCode } from "../shell/CopyAsCode";
import { FaultScope, useFaults } from "../shell/faults";
import { counted } from "../shell/format";
import { Warnings } from "../shell/Message";
import { Section } from "../shell/Page";
import { COUNT, SettingField } from "../shell/SettingField";
import { Empty, Failure, Waiting } from "../shell/states";
import { useWriting, type Writing, type WritingRequest } from "./useWriting";

const LENGTH = 200;

const FIELDS: {
  key: "length" | "temperature" | "top_k" | "seed";
  label: string;
  schema: Schema;
  hint?: string;
}[] = [
  {
    key: "length",
    label: "Length",
    schema: { ...COUNT, default: LENGTH, description: "The most tokens to write." },
  },
  {
    key: "temperature",
    label: "Temperature",
    schema: {
      type: "number",
      minimum: 0,
      maximum: 100,
      default: 0.8,
      description: "0 is the likeliest text.",
    },
  },
  {
    key: "top_k",
    label: "Top k",
    schema: { ...COUNT, description: "Only so many likeliest tokens." },
    hint: "All",
  },
  {
    key: "seed",
    label: "Seed",
    schema: {
      type: "integer",
      minimum: 0,
      maximum: 2 ** 32 - 1,
      description: "The same one repeats a text.",
    },
    hint: "Random",
  },
];

export function Write({ checkpoint }: ScoringProps) {
  const [entered, keep] = useEnteredSample(checkpoint);
  const prompt = String(entered?.rows[0]?.prompt ?? "");
  const setPrompt = (text: string) => keep({ rows: [{ prompt: text }] });
  const [settings, setSettings] = useState<WritingRequest>({});
  const { faults, report } = useFaults();
  const { writing, start, stop } = useWriting(checkpoint.id);
  const body = { prompt, ...settings };
  const write = () => faults.length === 0 && void start(body);
  const goOn = writing?.text && !writing.isBusy && (
    <Button
      variant="default"
      size="compact-sm"
      onClick={() => setPrompt(writing.asked.prompt + writing.text)}
    >
      Use as the prompt
    </Button>
  );
  return (
    <div className="halves">
      <Section
        title="Input"
        actions={
          <CopyAsCode request={{ method: "POST", path: `${scriptPath(checkpoint)}/generate`, body }} />
        }
      >
        <Textarea
          label="Prompt"
          placeholder="The beginning of a text, or nothing"
          dir="auto"
          autosize
          minRows={5}
          maxRows={16}
          value={prompt}
          onChange={(event) => setPrompt(event.currentTarget.value)}
          onKeyDown={({ key, ctrlKey, metaKey }) => key === "Enter" && (ctrlKey || metaKey) && write()}
        />
        <FaultScope value={report}>
          <SimpleGrid cols={2} spacing="xs">
            {FIELDS.map(({ key, label, schema, hint }) => (
              <SettingField<number>
                key={key}
                label={label}
                schema={schema}
                placeholder={hint}
                value={settings[key]}
                onChange={(value) => setSettings({ ...settings, [key]: value })}
              />
            ))}
          </SimpleGrid>
        </FaultScope>
        <Group gap="xs">
          <Button leftSection={<IconPlayerPlay size={14} />} disabled={faults.length > 0} onClick={write}>
            Write
          </Button>
          <Button
            variant="default"
            leftSection={<IconPlayerStop size={14} />}
            disabled={!writing?.isBusy}
            onClick={stop}
          >
            Stop
          </Button>
        </Group>
      </Section>
      <Section title="Text" actions={goOn}>
        {writing ? (
          <Written writing={writing} />
        ) : (
          <Empty title="Nothing is written yet">Press Write, and the text appears here as it comes.</Empty>
        )}
      </Section>
    </div>
  );
}

function Written({ writing: { asked, text, isBusy, reply, error } }: { writing: Writing }) {
  if (isBusy && !text) {
    return (
      <Stack p="xl">
        <Waiting label="Loading the model" />
      </Stack>
    );
  }
  const hasEnded = reply && reply.tokens < (asked.length ?? LENGTH);
  return (
    <>
      {error && <Failure title="This could not be written" error={error} />}
      <Warnings texts={reply?.warnings ?? []} />
      <output className="written" dir="auto" aria-label="Written text" aria-busy={isBusy}>
        <span className="prompt">{asked.prompt}</span>
        {text}
      </output>
      {!isBusy && !error && (
        <Text size="xs" c="dimmed">
          {reply ? `${counted(reply.tokens, "token")}, with seed ${reply.seed}.` : "Stopped."}
          {hasEnded && " The model ended the text there."}
        </Text>
      )}
    </>
  );
}
