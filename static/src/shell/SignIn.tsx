import {
  ActionIcon,
  Button,
  Code,
  Group,
  Modal,
  PasswordInput,
  Stack,
  Text,
  Title,
  Tooltip,
} from "@mantine/core";
import { useDocumentTitle } from "@mantine/hooks";
import { IconLogout } from "@tabler/icons-react";
import { useMutation } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import { useSignIn } from "../api/client";
import { signIn, signOut } from "../api/session";
import { notifyFailure } from "./dialogs";

/**
 * Asks for the token. Once shown, the views stay under the form, so that a sign-in that ends takes no unsaved
 * work with it.
 */
export function SignedIn({ children }: { children: ReactNode }) {
  const { isSignedIn } = useSignIn();
  const [hasBegun, setHasBegun] = useState(false);
  if (isSignedIn && !hasBegun) setHasBegun(true);
  if (!hasBegun) return isSignedIn === false && <SignInPage />;
  return (
    <>
      {children}
      {!isSignedIn && (
        <Modal
          opened
          onClose={() => {}}
          withCloseButton={false}
          title="Sign in again"
          size={400}
          zIndex={600}
        >
          <Form>Your sign-in has ended, or the token has changed. What you were doing is still here.</Form>
        </Modal>
      )}
    </>
  );
}

function SignInPage() {
  useDocumentTitle("Sign in · Layersmith");
  return (
    <main className="sign-in sunken">
      <div className="card">
        <Group gap={10} mb="xs">
          <img src="logo.svg" alt="" width={28} height={28} />
          <Title order={1} fz="lg" fw={600}>
            Sign in to Layersmith
          </Title>
        </Group>
        <Form>This server is shared. Give its token once, and this browser stays signed in for 30 days.</Form>
      </div>
    </main>
  );
}

function Form({ children }: { children: string }) {
  const [text, setText] = useState("");
  const { linkFailure } = useSignIn();
  const attempt = useMutation({ mutationFn: signIn, gcTime: 0 });
  const failure = attempt.error?.message ?? (!text && linkFailure && `The link did not work. ${linkFailure}`);
  return (
    <form
      onSubmit={(event) => {
        event.preventDefault();
        attempt.mutate(text);
      }}
    >
      <Stack gap="md">
        <Text size="sm" c="dimmed">
          {children}
        </Text>
        <PasswordInput
          label="Token"
          size="sm"
          placeholder="The token, or the link that holds it"
          autoComplete="current-password"
          autoFocus
          data-autofocus
          value={text}
          error={failure}
          onChange={(event) => {
            setText(event.target.value);
            attempt.reset();
          }}
        />
        <Button type="submit" size="sm" disabled={!text.trim()} loading={attempt.isPending}>
          Sign in
        </Button>
        <Text size="xs" c="dimmed">
          Ask whoever runs the server. Unless they chose a token, it printed a link as it started, and keeps
          the token in the file <Code>token</Code> in its data folder.
        </Text>
      </Stack>
    </form>
  );
}

export function SignOut() {
  if (!useSignIn().needsToken) return null;
  return (
    <Tooltip label="Sign out">
      <ActionIcon aria-label="Sign out" onClick={() => signOut().catch(notifyFailure("Could not sign out"))}>
        <IconLogout size={16} />
      </ActionIcon>
    </Tooltip>
  );
}
