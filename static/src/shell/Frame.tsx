import {
  ActionIcon,
  Button,
  Center,
  Divider,
  Loader,
  Tooltip,
  useComputedColorScheme,
  useMantineColorScheme,
} from "@mantine/core";
import { useDocumentTitle } from "@mantine/hooks";
import { IconMoon, IconSun } from "@tabler/icons-react";
import type { ReactNode } from "react";
import { Message } from "./Message";
import { Navigation } from "./Navigation";
import { SignOut } from "./SignIn";
import { Empty } from "./states";

interface FrameProps {
  title?: string;
  bar?: ReactNode;
  children: ReactNode;
}

/** Shows the top bar that every view shares, above the view. */
export function Frame({ title, bar, children }: FrameProps) {
  useDocumentTitle(title ? `${title} · Layersmith` : "Layersmith");
  return (
    <div className="frame">
      <header className="top-bar">
        <a className="brand" href="#/">
          <img src="logo.svg" alt="" width={22} height={22} />
          <span>Layersmith</span>
        </a>
        <Navigation />
        {bar && <Divider orientation="vertical" my={12} color="var(--line)" />}
        {bar}
        <ThemeSwitch />
        <SignOut />
      </header>
      {children}
    </div>
  );
}

function ThemeSwitch() {
  const { toggleColorScheme } = useMantineColorScheme();
  const isDark = useComputedColorScheme() === "dark";
  const label = isDark ? "Light theme" : "Dark theme";
  return (
    <Tooltip label={label}>
      <ActionIcon ml="auto" aria-label={label} onClick={toggleColorScheme}>
        {isDark ? <IconSun size={16} /> : <IconMoon size={16} />}
      </ActionIcon>
    </Tooltip>
  );
}

export function Opening() {
  return (
    <Frame>
      <Center component="main">
        <Loader role="status" aria-label="Loading" />
      </Center>
    </Frame>
  );
}

export function DeadEnd({ title, retry, children }: { title: string; retry?: () => void; children: string }) {
  const actions = (
    <>
      {retry && (
        <Button variant="default" onClick={() => retry()}>
          Try again
        </Button>
      )}
      <Button component="a" href="#/">
        Go to your models
      </Button>
    </>
  );
  return (
    <Frame title={title}>
      <Center component="main" className="sunken">
        <Empty title={title} actions={actions}>
          <Message text={children} />
        </Empty>
      </Center>
    </Frame>
  );
}
