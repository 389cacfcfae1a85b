import { Group, Text } from "@mantine/core";
import { modals } from "@mantine/modals";
import { notifications } from "@mantine/notifications";
import type { ReactNode } from "react";
import type { Call } from "../api/curl";
import { CopyAsCode } from "./CopyAsCode";
import { Message } from "./Message";

/** Returns a handler for the failure of an action that has no place of its own to show one. */
export function notifyFailure(title: string): (error: Error) => void {
  return (error) =>
    notifications.show({
      color: "red",
      title,
      message: <Message text={error.message} />,
      autoClose: 12_000,
      withBorder: true,
      styles: { description: { color: "inherit", overflowWrap: "anywhere", whiteSpace: "pre-line" } },
    });
}

interface Question {
  title: string;
  consequence: ReactNode;
  verb: string;
  act: () => void;
  call?: Call;
}

/** Asks before something that cannot be undone. */
export function confirm({ title, consequence, verb, act, call }: Question): void {
  modals.openConfirmModal({
    title,
    children: (
      <Group gap="xs" wrap="nowrap" align="flex-start">
        <Text size="sm" flex={1} miw={0} style={{ overflowWrap: "anywhere" }}>
          {consequence}
        </Text>
        {call && <CopyAsCode request={call} />}
      </Group>
    ),
    labels: { confirm: verb, cancel: "Keep it" },
    confirmProps: { color: "red.9" },
    onConfirm: act,
  });
}
