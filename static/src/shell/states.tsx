/** Shows how any part of the page waits, fails or is empty. */

import { Alert, Button, Center, Group, Loader, Progress, Stack, Text } from "@mantine/core";
import { IconAlertCircle } from "@tabler/icons-react";
import type { UseQueryResult } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { ApiError } from "../api/client";
import { Message } from "./Message";

export function Empty({
  title,
  actions,
  children,
}: {
  title: string;
  actions?: ReactNode;
  children: ReactNode;
}) {
  return (
    <Stack align="center" gap={4} p="xl" ta="center">
      <Text fw={600}>{title}</Text>
      <Text size="sm" c="dimmed" maw={400} component="div">
        {children}
      </Text>
      {actions && (
        <Group gap="xs" mt="sm" justify="center">
          {actions}
        </Group>
      )}
    </Stack>
  );
}

export function Failure({
  title,
  error,
  children,
}: {
  title: string;
  error: Error | string;
  children?: ReactNode;
}) {
  const message = typeof error === "string" ? error : error.message;
  const problems = error instanceof ApiError ? error.problems : [];
  const further = new Set(
    problems.map((problem) => problem.message).filter((text) => !message.includes(text)),
  );
  return (
    <Alert
      className="problem"
      data-tone="error"
      styles={{ title: { color: "var(--tone)" }, icon: { color: "var(--tone)", marginRight: 8 } }}
      p="sm"
      flex="none"
      title={title}
      icon={<IconAlertCircle size={18} />}
    >
      <Stack gap="xs" align="flex-start">
        {[message, ...further].map((text) => (
          <Text key={text} size="sm">
            <Message text={text} />
          </Text>
        ))}
        {children}
      </Stack>
    </Alert>
  );
}

/** Shows a wait, with how much of it is done where that is known. */
export function Waiting({ label, done }: { label: string; done?: number | null }) {
  const isKnown = done != null && done > 0 && done < 1;
  return (
    <Stack gap={6} w="100%" maw={280} mx="auto" ta="center">
      <Text size="sm" className="figures">
        {label}…{isKnown && ` ${Math.floor(100 * done)}%`}
      </Text>
      <Progress aria-label={label} size="sm" value={isKnown ? 100 * done : 100} animated={!isKnown} />
    </Stack>
  );
}

interface LoadedProps<T> {
  query: UseQueryResult<T>;
  what: string;
  children: (data: T) => ReactNode;
}

export function Loaded<T>({ query, what, children }: LoadedProps<T>) {
  if (query.data !== undefined) return children(query.data);
  if (query.error) {
    return (
      <Failure title={`Could not load ${what}`} error={query.error}>
        <Button variant="default" onClick={() => query.refetch()}>
          Try again
        </Button>
      </Failure>
    );
  }
  return (
    <Center p="xl">
      <Loader role="status" aria-label={`Loading ${what}`} />
    </Center>
  );
}
