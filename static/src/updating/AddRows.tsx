import { Button, Select, SimpleGrid, Stack, Text } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import { useState } from "react";
import type { components } from "../api/schema";
import type { Dataset, TableOptions } from "../api/types";
import { importFiles } from "../data/importing";
import { OptionFields } from "../data/OptionFields";
import { navigate } from "../shell/address";
import { CopyAsCode } from "../shell/CopyAsCode";
import { FileDrop } from "../shell/FileDrop";
import { titleOf } from "../shell/format";
import { Section } from "../shell/Page";
import { Failure, Waiting } from "../shell/states";

type Choices = Pick<components["schemas"]["AppendRows"], "split" | "repeats">;

const SPLITS = (["train", "validation", "test"] as const).map((value) => ({ value, label: titleOf(value) }));
const REPEATS = [
  { value: "skip", label: "Leave them out" },
  { value: "keep", label: "Add them again" },
] as const;

/** Makes a new dataset of this one's rows and those of the files that are dropped. */
export function AddRows({ dataset }: { dataset: Dataset }) {
  const [choices, setChoices] = useState<Choices>({});
  const [options, setOptions] = useState<TableOptions>({});
  const [stage, setStage] = useState({ label: "Uploading", done: 0 });
  const path = `/datasets/${dataset.id}/append`;
  const form = { ...options, ...choices };
  const sending = useMutation({
    mutationFn: ({ files, stopper }: { files: File[]; stopper: AbortController }) =>
      importFiles(path, files, form, setStage, stopper.signal),
  });
  const send = (files: File[]) =>
    sending.mutate(
      { files, stopper: new AbortController() },
      { onSuccess: ({ id }) => navigate(`/datasets/${id}`) },
    );
  const names = sending.variables?.files.map(({ name }) => name) ?? ["new.csv"];
  return (
    <Section title="Add rows" actions={<CopyAsCode request={{ method: "POST", path, files: names, form }} />}>
      <Text size="xs" c="dimmed">
        They are read with this dataset’s types and classes, and make a new dataset. This one stays as it is.
      </Text>
      <SimpleGrid cols={2} spacing="xs">
        <Select
          label="Split that they join"
          placeholder="Train, unless the files name one"
          clearable
          data={SPLITS}
          value={choices.split ?? null}
          onChange={(split) => setChoices({ ...choices, split })}
        />
        <Select
          label="Repeated rows"
          placeholder="Leave out those that are here already"
          clearable
          data={REPEATS}
          value={choices.repeats ?? null}
          onChange={(repeats) => setChoices({ ...choices, repeats })}
        />
      </SimpleGrid>
      {sending.isPending ? (
        <Stack h={100} gap="xs" align="center" justify="center">
          <Waiting {...stage} />
          <Button variant="default" size="compact-xs" onClick={() => sending.variables.stopper.abort()}>
            Cancel
          </Button>
        </Stack>
      ) : (
        <FileDrop
          title="Drop the new rows, or browse"
          hint="Only the new ones, or the whole export"
          onDrop={send}
        />
      )}
      {sending.error && !sending.variables.stopper.signal.aborted && (
        <Failure title="These rows could not be added" error={sending.error}>
          <Button variant="default" onClick={() => send(sending.variables.files)}>
            Try again with these options
          </Button>
        </Failure>
      )}
      {(sending.error || Object.keys(options).length > 0) && (
        <OptionFields options={options} columns={4} onChange={setOptions} />
      )}
    </Section>
  );
}
