import { notifications } from "@mantine/notifications";
import { fetchAndSave } from "../api/upload";
import { notifyFailure } from "./dialogs";

/** Saves a file from a path under `/api`. A plain link would save a refusal as if it were the file. */
export async function download(path: string, what: string): Promise<void> {
  const waiting = notifications.show({ loading: true, message: `Downloading ${what}…`, autoClose: false });
  await fetchAndSave(path).catch(notifyFailure(`Could not download ${what}`));
  notifications.hide(waiting);
}
