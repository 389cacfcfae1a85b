/** Signs in. The server answers the token with an HttpOnly cookie, so the page keeps no secret. */

import { navigate } from "../shell/address";
import { api, reply, useSignIn } from "./client";
import { queryClient } from "./queries";
import type { Reply } from "./types";

const IN_LINK = /#token=(\S+)$/;

function note(session: Reply<"/api/session">) {
  useSignIn.setState({ needsToken: session.needs_token, isSignedIn: session.signed_in });
  return session;
}

export async function readSession() {
  return note(await reply(api.GET("/api/session")));
}

/** Signs in with the token, or with the whole link that holds it. */
export async function signIn(text: string): Promise<void> {
  const linked = IN_LINK.exec(text.trim())?.[1];
  const token = linked === undefined ? text : decodeURIComponent(linked);
  note(await reply(api.POST("/api/session", { body: { token } })));
  useSignIn.setState({ linkFailure: null });
  void queryClient.invalidateQueries();
}

/** Signs out, and loads the page afresh to drop all that it has read. */
export async function signOut(): Promise<void> {
  await reply(api.DELETE("/api/session"));
  location.reload();
}

async function followLink(): Promise<void> {
  const link = location.hash;
  if (!IN_LINK.test(link)) return;
  navigate("/", { replace: true });
  await signIn(link).catch((error: Error) => useSignIn.setState({ linkFailure: error.message }));
}

export async function openSession(): Promise<void> {
  // Pasting the link into an open tab changes only the fragment, and loads nothing.
  addEventListener("hashchange", followLink);
  await followLink();
  // With the server out of reach, the views say so better than a sign-in form would.
  await readSession().catch(() => useSignIn.setState({ isSignedIn: true }));
}
