import { Anchor, Badge, Button, Stack, Table } from "@mantine/core";
import { useMutation, useQuery } from "@tanstack/react-query";
import { api, reply } from "../api/client";
import { refresh } from "../api/queries";
import type { Checkpoint } from "../api/types";
import { checkpointTitle } from "../checkpoints/actions";
import { describeCheckpoint } from "../checkpoints/CheckpointCard";
import { CopyAsCode } from "../shell/CopyAsCode";
import { notifyFailure } from "../shell/dialogs";
import { formatTime } from "../shell/format";
import { Section } from "../shell/Page";
import { Loaded } from "../shell/states";

/** Shows the history of each name that a checkpoint has or had. */
export function NameHistories({ checkpoint: { names } }: { checkpoint: Checkpoint }) {
  return (
    <Stack gap="sm">
      {names.map((name) => (
        <NameHistory key={name} name={name} />
      ))}
    </Stack>
  );
}

function NameHistory({ name }: { name: string }) {
  const params = { path: { name } };
  const query = useQuery({
    queryKey: ["checkpoints", { history: name }],
    queryFn: () => reply(api.GET("/api/names/{name}", { params })),
  });
  const moving = useMutation({
    mutationFn: (checkpoint_id: number) =>
      reply(api.POST("/api/names/{name}/back", { params, body: { checkpoint_id } })),
    onSuccess: () => refresh("checkpoints"),
    onError: notifyFailure("The name could not be moved back"),
  });
  const command = (
    <CopyAsCode request={{ method: "POST", path: `/names/${encodeURIComponent(name)}/back` }} />
  );
  return (
    <Section title={`History of “${name}”`} actions={command}>
      <Loaded query={query} what="the name’s history">
        {({ history, checkpoint_id: holder }) => (
          <Table className="figures" fz="xs" verticalSpacing={4} aria-label={`Checkpoints named “${name}”`}>
            <Table.Thead>
              <Table.Tr>
                {["Checkpoint", "Score", "From", "Until", "Name"].map((head) => (
                  <Table.Th key={head}>{head}</Table.Th>
                ))}
              </Table.Tr>
            </Table.Thead>
            <Table.Tbody>
              {history.map(({ checkpoint_id: id, checkpoint, since, until }) => (
                <Table.Tr key={`${id} ${since}`} h={32}>
                  <Table.Td>
                    {checkpoint ? (
                      <Anchor inherit href={`#/checkpoints/${id}`}>
                        {checkpointTitle({ ...checkpoint, name: null })}
                      </Anchor>
                    ) : (
                      `Checkpoint ${id}, deleted`
                    )}
                  </Table.Td>
                  <Table.Td>{checkpoint && describeCheckpoint({ ...checkpoint, name: null })}</Table.Td>
                  <Table.Td>{formatTime(since)}</Table.Td>
                  <Table.Td>{until ? formatTime(until) : "Now"}</Table.Td>
                  <Table.Td>
                    {until === null && <Badge>In use</Badge>}
                    {checkpoint && id !== holder && (
                      <Button
                        variant="default"
                        size="compact-xs"
                        disabled={moving.isPending}
                        onClick={() => moving.mutate(id)}
                      >
                        Move back here
                      </Button>
                    )}
                  </Table.Td>
                </Table.Tr>
              ))}
            </Table.Tbody>
          </Table>
        )}
      </Loaded>
    </Section>
  );
}
