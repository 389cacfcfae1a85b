import { ActionIcon, Badge, Button, Group, Menu, Stack, Text, TextInput } from "@mantine/core";
import { modals } from "@mantine/modals";
import { IconDownload, IconTag } from "@tabler/icons-react";
import { useMutation } from "@tanstack/react-query";
import { type FormEvent, useState } from "react";
import { type ApiError, api, reply } from "../api/client";
import { refresh } from "../api/queries";
import { type Checkpoint, isActive, type Job } from "../api/types";
import { DeleteButton } from "../shell/DeleteButton";
import { formatBytes, formatMetric } from "../shell/format";
import { scoreOf } from "./Curves";

const FORMATS = [
  { format: "safetensors", note: "For PyTorch, or to import into Layersmith" },
  { format: "npz", note: "One NumPy array for each tensor" },
];

export function checkpointTitle({ id, name, job_id, epoch, step, metrics }: Checkpoint): string {
  const moment = "loss" in metrics ? `epoch ${epoch}` : `step ${step}`;
  return name ?? (job_id === null ? `Checkpoint ${id}` : `Run ${job_id}, ${moment}`);
}

function summary({ name, epoch, metrics }: Checkpoint): string {
  const [metric, title] = scoreOf(metrics) ?? ["loss", "Loss"];
  const value = metrics[`val_${metric}`] ?? metrics[metric];
  const score = typeof value === "number" && `${title} ${formatMetric(metric, value)}`;
  const origin = epoch === null ? "Imported" : name !== null && `Epoch ${epoch}`;
  return [origin, score].filter(Boolean).join(" · ") || "Saved within an epoch";
}

export function CheckpointCard({ checkpoint, job }: { checkpoint: Checkpoint; job: Job | undefined }) {
  const title = checkpointTitle(checkpoint);
  const params = { path: { ref: String(checkpoint.id) } };
  const openNaming = () =>
    modals.open({ title: "Name this checkpoint", children: <Naming checkpoint={checkpoint} /> });
  async function remove() {
    await reply(api.DELETE("/api/checkpoints/{ref}", { params }));
    await Promise.all([refresh("checkpoints"), refresh("jobs")]);
  }
  return (
    <Group
      component="article"
      aria-label={title}
      className="card"
      gap={0}
      py={5}
      pl={10}
      pr={4}
      wrap="nowrap"
    >
      <Stack gap={0} flex={1} miw={0}>
        <Group gap={6} wrap="nowrap">
          <Text size="sm" fw={500} truncate>
            {title}
          </Text>
          {job && !isActive(job) && job.best_checkpoint_id === checkpoint.id && (
            <Badge flex="none">Best</Badge>
          )}
        </Group>
        <Text size="xs" c="dimmed" truncate className="figures">
          {summary(checkpoint)}
        </Text>
      </Stack>
      <Button
        variant="subtle"
        size="compact-xs"
        leftSection={<IconTag size={13} />}
        styles={{ section: { marginRight: 4 } }}
        onClick={openNaming}
      >
        {checkpoint.name === null ? "Name" : "Rename"}
      </Button>
      <Downloads checkpoint={checkpoint} />
      <DeleteButton
        what={`“${title}”`}
        consequence="These weights cannot be brought back, unless you have downloaded them."
        remove={remove}
      />
    </Group>
  );
}

function Downloads({ checkpoint: { id, size } }: { checkpoint: Checkpoint }) {
  return (
    <Menu>
      <Menu.Target>
        <ActionIcon aria-label="Download" title="Download">
          <IconDownload size={15} />
        </ActionIcon>
      </Menu.Target>
      <Menu.Dropdown>
        <Menu.Label>{formatBytes(size)} of weights</Menu.Label>
        {FORMATS.map(({ format, note }) => (
          <Menu.Item
            key={format}
            component="a"
            href={`api/checkpoints/${id}/download?format=${format}`}
            download
          >
            <Text size="sm" fw={500}>
              .{format}
            </Text>
            <Text size="xs" c="dimmed">
              {note}
            </Text>
          </Menu.Item>
        ))}
      </Menu.Dropdown>
    </Menu>
  );
}

function namingFault({ status, message }: ApiError): string {
  if (status === 404) return "The run has since replaced this checkpoint. Pause the run, then name one.";
  if (status === 409) return "Another checkpoint has this name. Choose another, or move the name here.";
  return message;
}

function Naming({ checkpoint }: { checkpoint: Checkpoint }) {
  const [name, setName] = useState(checkpoint.name ?? "");
  const params = { path: { ref: String(checkpoint.id) } };
  const naming = useMutation<unknown, ApiError, { move: boolean }>({
    mutationFn: ({ move }) =>
      reply(api.PATCH("/api/checkpoints/{ref}", { params, body: { name: name.trim() || null, move } })),
    onSuccess: () => refresh("checkpoints").then(modals.closeAll),
  });
  function submit(event: FormEvent) {
    event.preventDefault();
    naming.mutate({ move: false });
  }
  return (
    <Stack component="form" gap="sm" onSubmit={submit}>
      <TextInput
        data-autofocus
        label="Checkpoint name"
        description="A named checkpoint is never pruned, and its download carries the name."
        required={checkpoint.name === null}
        withAsterisk={false}
        value={name}
        error={naming.error && namingFault(naming.error)}
        onChange={(event) => {
          setName(event.target.value);
          naming.reset();
        }}
      />
      <Group justify="flex-end" gap="xs">
        {naming.error?.status === 409 && (
          <Button variant="default" onClick={() => naming.mutate({ move: true })}>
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
