/** Defines the parts that every view but the editor is laid out with. */

import { Group, Stack, Tabs, Text, Title } from "@mantine/core";
import type { UseQueryResult } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { ApiError } from "../api/client";
import { navigate, useAddressQuery } from "./address";
import { DeadEnd, Frame, Opening } from "./Frame";

interface PageProps {
  title: string;
  badge?: ReactNode;
  facts?: ReactNode;
  actions?: ReactNode;
  children: ReactNode;
}

export function Page({ title, badge, facts, actions, children }: PageProps) {
  return (
    <Frame title={title}>
      <main className="scrolls sunken">
        <Stack className="page" gap="sm">
          <Group gap="xs" align="flex-start">
            <Stack gap={0} flex="1 1 240px" miw={0}>
              <Group gap="xs" wrap="nowrap" mih={30}>
                <Title order={1} size="h4" lineClamp={1}>
                  {title}
                </Title>
                {badge}
              </Group>
              {facts && (
                <Text size="xs" c="dimmed" className="facts" component="div">
                  {facts}
                </Text>
              )}
            </Stack>
            <Group gap={6} mih={30}>
              {actions}
            </Group>
          </Group>
          {children}
        </Stack>
      </main>
    </Frame>
  );
}

interface OpenedProps<T> {
  query: UseQueryResult<T>;
  what: string;
  /** Says how the item can have gone without anyone deleting it. */
  whyGone?: string;
  children: (data: T) => ReactNode;
}

/** Shows the view of one thing. What was loaded stays in view while the server is away, but not once it is deleted. */
export function Opened<T>({ query: { data, error, refetch }, what, whyGone, children }: OpenedProps<T>) {
  const isGone = error instanceof ApiError && error.status === 404;
  if (data !== undefined && !isGone) return children(data);
  if (!error) return <Opening />;
  return (
    <DeadEnd title={`This ${what} cannot be opened`} retry={refetch}>
      {isGone && whyGone ? `${error.message} ${whyGone}` : error.message}
    </DeadEnd>
  );
}

interface PageTabsProps {
  /** Gives the address of the first tab. Another's is this and its key. */
  base: string;
  tab: string | undefined;
  tabs: { key: string; label: string; view: ReactNode }[];
}

export function PageTabs({ base, tab, tabs }: PageTabsProps) {
  const [query] = useAddressQuery();
  const first = tabs[0]?.key;
  const open = (key: string | null) =>
    navigate(`${base}${key === first ? "" : `/${key}`}${query.size > 0 ? `?${query}` : ""}`);
  return (
    <Tabs
      className="page-tabs"
      keepMounted={false}
      value={tabs.some(({ key }) => key === tab) ? tab : first}
      onChange={open}
    >
      <Tabs.List>
        {tabs.map(({ key, label }) => (
          <Tabs.Tab key={key} value={key}>
            {label}
          </Tabs.Tab>
        ))}
      </Tabs.List>
      {tabs.map(({ key, view }) => (
        <Tabs.Panel key={key} value={key} pt="sm">
          {view}
        </Tabs.Panel>
      ))}
    </Tabs>
  );
}

interface SectionProps {
  title: string;
  actions?: ReactNode;
  children: ReactNode;
}

export function Section({ title, actions, children }: SectionProps) {
  return (
    <Stack component="section" aria-label={title} className="card" gap="sm" p="sm">
      <Group gap={6} wrap="nowrap" mih={20}>
        <Text component="h2" size="sm" fw={600} flex={1} truncate>
          {title}
        </Text>
        <Group gap={6} wrap="nowrap" my={-5}>
          {actions}
        </Group>
      </Group>
      {children}
    </Stack>
  );
}

/** Shows names and their values, in two columns. */
export function Facts({ facts }: { facts: [name: string, value: ReactNode][] }) {
  return (
    <dl className="pairs figures">
      {facts.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}
