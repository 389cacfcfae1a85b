/** Offers the ways to settle a table's refusal. Each shows how the table would then read, and takes one click. */

import "./data.css";

import { Button, Group, Loader, Stack, Table, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import type { Preview, TableOptions } from "../api/types";
import { upload } from "../api/upload";
import { Message } from "../shell/Message";
import { Cell } from "./Cell";

/** Files larger than this are sent a second time only if the person asks for a preview. */
const MAX_RESENT_BYTES = 200 << 20;

interface ChoiceProps {
  options?: TableOptions;
  onChoose: (options: TableOptions) => void;
}

function Sample({ columns, rows }: Preview["remedies"][number]) {
  const data = {
    head: columns.map(({ name }) => name),
    body: rows.map((row) => columns.map(({ name }) => <Cell key={name} value={row[name]} />)),
  };
  return (
    <div className="scrolls rows">
      <Table fz="xs" verticalSpacing={2} className="figures" aria-label="Sample" data={data} />
    </div>
  );
}

export function Remedies({ remedies, options, onChoose }: ChoiceProps & Pick<Preview, "remedies">) {
  if (remedies.length === 0) return null;
  return (
    <div className="remedies">
      {remedies.map((remedy) => (
        <Stack key={remedy.label} className="card" gap={0} role="group" aria-label={remedy.label}>
          <Sample {...remedy} />
          <Stack gap={4} p="xs" align="flex-start">
            <Button size="compact-sm" onClick={() => onChoose({ ...options, ...remedy.options })}>
              {remedy.label}
            </Button>
            {remedy.error && (
              <Text size="xs" c="dimmed" lineClamp={2}>
                Then: <Message text={remedy.error} />
              </Text>
            )}
          </Stack>
        </Stack>
      ))}
    </div>
  );
}

/** Sends files that were refused once more, to learn what would settle it. */
export function RemediesFor({ files, refusal, ...choice }: ChoiceProps & { files: File[]; refusal: string }) {
  const form = { ...choice.options, whole: true };
  const { data: preview, isFetching } = useQuery({
    queryKey: ["remedies", files.map(({ name, size, lastModified }) => [name, size, lastModified]), form],
    queryFn: ({ signal }) => upload<Preview>("/datasets/preview", files, { form, signal }),
    enabled: files.reduce((bytes, { size }) => bytes + size, 0) <= MAX_RESENT_BYTES,
    staleTime: Number.POSITIVE_INFINITY,
    gcTime: 0,
  });
  if (isFetching) {
    return (
      <Group gap="xs" role="status">
        <Loader size="xs" />
        <Text size="xs">Looking for other ways to read it…</Text>
      </Group>
    );
  }
  // A model words its refusals otherwise, but names the option. A broken image is settled by none of them.
  const remedies = preview?.remedies.filter(
    ({ options }) =>
      preview.error === refusal || Object.keys(options).some((name) => refusal.includes(`\`${name}\``)),
  );
  return <Remedies remedies={remedies ?? []} {...choice} />;
}
