import { notifications } from "@mantine/notifications";
import { streamToDisk } from "../api/upload";
import { notifyFailure } from "./dialogs";

/** Saves a file from a path under `/api`, or says why it cannot. */
export async function download(path: string, what: string): Promise<void> {
  const waiting = notifications.show({ loading: true, message: `Preparing ${what}…`, autoClose: false });
  await streamToDisk(path).catch(notifyFailure(`Could not download ${what}`));
  notifications.hide(waiting);
}
