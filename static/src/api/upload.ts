/** Sends and fetches files, by XMLHttpRequest since fetch tells nothing of an upload's progress. */

import { refusal, unreachable } from "./client";
import { formFields, type MultipartForm } from "./curl";

export interface Sending {
  form?: MultipartForm;
  onProgress?: (fraction: number) => void;
  signal?: AbortSignal;
}

function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return null; // A proxy's error page, say.
  }
}

function post(path: string, files: File[], sending: Sending) {
  const body = new FormData();
  for (const file of files) body.append("file", file);
  for (const [name, text] of formFields(sending.form)) body.append(name, text);
  return send(path, body, sending);
}

async function send(path: string, body: FormData | null, { onProgress, signal }: Sending = {}) {
  const request = new XMLHttpRequest();
  await new Promise((resolve, reject) => {
    request.open(body ? "POST" : "GET", `api${path}`);
    request.responseType = "blob";
    request.upload.onprogress = (event) => onProgress?.(event.loaded / event.total);
    request.onload = resolve;
    request.onerror = () => reject(unreachable());
    request.onabort = () => reject(signal?.reason);
    signal?.addEventListener("abort", () => request.abort());
    request.send(body);
  });
  const content: Blob = request.response;
  if (request.status >= 300) throw refusal(request.status, parsed(await content.text()));
  return { content, header: (name: string) => request.getResponseHeader(name) };
}

/** Posts files to a path under `/api`, and gives the JSON reply. */
export async function upload<Reply>(path: string, files: File[], sending: Sending = {}): Promise<Reply> {
  return JSON.parse(await (await post(path, files, sending)).content.text());
}

/** Posts files, saves the file that comes back, and gives its name and the warnings about it. */
export async function uploadAndSave(path: string, files: File[], sending: Sending) {
  return save(await post(path, files, sending));
}

/** Saves a file that the server makes from what it has, and gives its name and the warnings about it. */
export async function fetchAndSave(path: string) {
  return save(await send(path, null));
}

/** Has the browser stream a file to the disk, with its own progress. A link would save a refusal as if it
 * were the file, so a first request is read as far as its status. */
export async function streamToDisk(path: string): Promise<void> {
  const href = `api${path}`;
  const response = await fetch(href).catch(() => Promise.reject(unreachable()));
  if (!response.ok) throw refusal(response.status, parsed(await response.text()));
  await response.body?.cancel();
  Object.assign(document.createElement("a"), { href, download: "" }).click();
}

function save({ content, header }: Awaited<ReturnType<typeof send>>) {
  const disposition = header("Content-Disposition") ?? "";
  const warnings: string[] = JSON.parse(decodeURIComponent(header("Layersmith-Warnings") ?? "[]"));
  const link = document.createElement("a");
  link.download = decodeURIComponent(/filename\*?=(?:utf-8''|")([^"]+)/.exec(disposition)?.[1] ?? "");
  link.href = URL.createObjectURL(content);
  link.click();
  URL.revokeObjectURL(link.href);
  return { name: link.download, warnings };
}
