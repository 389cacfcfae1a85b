import { Text } from "@mantine/core";
import { modals } from "@mantine/modals";
import { notifications } from "@mantine/notifications";
import type { ReactNode } from "react";
import { Message } from "./Message";

/** A handler for the failure of an action that has no place of its own to show one. */
export function notifyFailure(title: string): (error: Error) => void {
  return (error) =>
    notifications.show({
      color: "red",
      title,
      message: <Message text={error.message} />,
      autoClose: 12_000,
      withBorder: true,
    });
}

interface Question {
  title: string;
  consequence: ReactNode;
  verb: string;
  act: () => void;
}

/** Asks before something that cannot be undone. */
export function confirm({ title, consequence, verb, act }: Question): void {
  modals.openConfirmModal({
    title,
    children: <Text size="sm">{consequence}</Text>,
    labels: { confirm: verb, cancel: "Keep it" },
    confirmProps: { color: "red.9" },
    styles: { title: { overflowWrap: "anywhere" } },
    onConfirm: act,
  });
}
