/** Writes a request as a command for a POSIX shell. */

export type MultipartForm = Record<string, string | number | boolean | object | null | undefined>;

export interface Call {
  method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  /** Gives the path under `/api`, with its query, already escaped. */
  path: string;
  body?: unknown;
  /** Names the files to send, beside the fields of `form`. */
  files?: string[];
  form?: MultipartForm;
  /** Tells whether the reply is a file to save. */
  saves?: boolean;
}

/** Returns the fields that are set, as the text that a multipart form carries. */
export function formFields(form: MultipartForm = {}): [name: string, text: string][] {
  return Object.entries(form).flatMap(([name, value]) =>
    value == null ? [] : [[name, typeof value === "object" ? JSON.stringify(value) : String(value)]],
  );
}

/** Returns the text in single quotes, between which only a single quote needs care. */
function quoted(text: string): string {
  return `'${text.replaceAll("'", String.raw`'\''`)}'`;
}

/** Returns a file's name so that curl does not read `;` or `,` in it, or `-` as its standard input. */
function attached(name: string): string {
  return `-F ${quoted(`file=@"./${name.replace(/["\\]/g, "\\$&")}"`)}`;
}

export function curl(
  { method, path, body, files = [], form, saves }: Call,
  base: string,
  needsToken: boolean,
): string {
  const flags = [method !== "GET" && `-X ${method}`, saves && "-OJ"].filter(Boolean);
  return [
    ["curl", ...flags, quoted(new URL(`api${path}`, base).href)].join(" "),
    ...(needsToken ? ['-H "Authorization: Bearer $LAYERSMITH_TOKEN"'] : []),
    ...(body === undefined ? [] : [`--json ${quoted(JSON.stringify(body))}`]),
    ...files.map(attached),
    ...formFields(form).map(([name, text]) => `--form-string ${quoted(`${name}=${text}`)}`),
  ].join(" \\\n  ");
}
