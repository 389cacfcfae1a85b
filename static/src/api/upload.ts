import { refusal, unreachable } from "./client";
import type { paths } from "./schema";

type Created<P extends keyof paths> = paths[P] extends {
  post: { responses: { 201: { content: { "application/json": infer Body } } } };
}
  ? Body
  : never;

/** Posts files as multipart `file` fields. XMLHttpRequest, since fetch tells nothing of an upload's progress. */
export function upload<P extends "/api/datasets" | "/api/models/import">(
  path: P,
  files: File[],
  onProgress?: (fraction: number) => void,
): Promise<Created<P>> {
  const form = new FormData();
  for (const file of files) form.append("file", file);
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("POST", `.${path}`);
    request.responseType = "json";
    request.upload.onprogress = (event) => onProgress?.(event.loaded / event.total);
    request.onerror = () => reject(unreachable());
    request.onload = () =>
      request.status === 201 ? resolve(request.response) : reject(refusal(request.status, request.response));
    request.send(form);
  });
}
