import { ActionIcon, Text, Tooltip } from "@mantine/core";
import { modals } from "@mantine/modals";
import { IconTrash } from "@tabler/icons-react";
import { useMutation } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { confirm, notifyFailure } from "./dialogs";

interface DeleteButtonProps {
  what: string;
  consequence: ReactNode;
  /** Names what is deleted, under `/api`. */
  path: string;
  remove: () => Promise<unknown>;
  /** Finds what must go first, if anything. It is told instead of the question. */
  findObstacle?: () => Promise<ReactNode>;
}

export function DeleteButton({ what, consequence, path, remove, findObstacle }: DeleteButtonProps) {
  const onError = notifyFailure(`Could not delete ${what}`);
  const deletion = useMutation({ mutationFn: remove, onError });
  const ask = () =>
    confirm({
      title: `Delete ${what}?`,
      consequence,
      verb: "Delete",
      act: deletion.mutate,
      call: { method: "DELETE", path },
    });
  const check = useMutation({
    mutationFn: async () => findObstacle?.(),
    onSuccess: (obstacle) =>
      obstacle
        ? modals.open({ title: `Cannot delete ${what} yet`, children: <Text size="sm">{obstacle}</Text> })
        : ask(),
    onError,
  });
  return (
    <Tooltip label="Delete">
      <ActionIcon aria-label={`Delete ${what}`} loading={deletion.isPending} onClick={() => check.mutate()}>
        <IconTrash size={15} />
      </ActionIcon>
    </Tooltip>
  );
}
