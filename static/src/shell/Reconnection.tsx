import { Loader } from "@mantine/core";
import { useEffect } from "react";
import { useConnection, useSignIn } from "../api/client";
import { queryClient } from "../api/queries";
import { readSession } from "../api/session";

const RETRY_MS = 1500;

/** Reads everything again, since anything may have happened meanwhile. */
async function catchUp(): Promise<void> {
  const answer = await readSession().catch(() => null);
  if (!answer) return;
  useConnection.setState({ isLost: false });
  if (answer.signed_in) await queryClient.invalidateQueries();
}

/** Says when the server is out of reach, and keeps asking for it. */
export function Reconnection() {
  const { isLost } = useConnection();
  const { isSignedIn } = useSignIn();
  useEffect(() => {
    if (!isLost) return;
    const timer = setInterval(catchUp, RETRY_MS);
    return () => clearInterval(timer);
  }, [isLost]);
  // A stream that is refused for want of the token looks like a lost connection.
  if (!isLost || isSignedIn === false) return null;
  return (
    <div className="problem reconnection" data-tone="warning" role="status" aria-label="Connection">
      <Loader size={13} color="var(--tone)" />
      <span>
        <b className="quoted">No connection to the server.</b> If it has stopped, start it again: this page
        will catch up.
      </span>
    </div>
  );
}
