import { ActionIcon, Tooltip } from "@mantine/core";
import { IconTrash } from "@tabler/icons-react";
import { useMutation } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { confirm, notifyFailure } from "./dialogs";

interface DeleteButtonProps {
  what: string;
  consequence: ReactNode;
  /** What is deleted, under `/api`. */
  path: string;
  remove: () => Promise<unknown>;
}

export function DeleteButton({ what, consequence, path, remove }: DeleteButtonProps) {
  const deletion = useMutation({ mutationFn: remove, onError: notifyFailure(`Could not delete ${what}`) });
  const ask = () =>
    confirm({
      title: `Delete ${what}?`,
      consequence,
      verb: "Delete",
      act: deletion.mutate,
      call: { method: "DELETE", path },
    });
  return (
    <Tooltip label="Delete">
      <ActionIcon aria-label={`Delete ${what}`} loading={deletion.isPending} onClick={ask}>
        <IconTrash size={15} />
      </ActionIcon>
    </Tooltip>
  );
}
