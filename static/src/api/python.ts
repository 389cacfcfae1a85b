/** Writes a request as a script for the Python client. */

import { isRecord } from "../document/graph";
import type { Call } from "./curl";

type Fields = Record<string, unknown>;

const WIDTH = 72;

/** Returns items between brackets: on one line if they are short, and else each on its own. */
function listed(open: string, items: string[], close: string): string {
  const line = `${open}${items.join(", ")}${close}`;
  if (line.length <= WIDTH && !line.includes("\n")) return line;
  return `${open}\n${items.map((item) => `    ${item.replaceAll("\n", "\n    ")},\n`).join("")}${close}`;
}

/** Returns a value as Python. JSON's strings and numbers mean the same there. */
function literal(value: unknown): string {
  if (value == null) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  if (Array.isArray(value)) {
    const items = value.map(literal);
    return value.every((each) => typeof each === "number")
      ? `[${items.join(", ")}]`
      : listed("[", items, "]");
  }
  if (!isRecord(value)) return JSON.stringify(value);
  return listed(
    "{",
    given(value).map(([key, each]) => `${literal(key)}: ${literal(each)}`),
    "}",
  );
}

function given(fields: Fields): [string, unknown][] {
  return Object.entries(fields).filter(([, value]) => value !== undefined);
}

function invoked(name: string, values: unknown[], keywords: Fields = {}): string {
  const named = given(keywords).map(([key, value]) => `${key}=${literal(value)}`);
  return listed(`${name}(`, [...values.map(literal), ...named], ")");
}

/** Returns the client's own call for a checkpoint's route, if it has one. */
function checkpointCall({ path, files }: Call, fields: Fields): string[] | undefined {
  const [, ref, action, format] = /^\/checkpoints\/([^/]+)\/(\w+)(?:\?format=([\w-]+))?$/.exec(path) ?? [];
  if (ref === undefined) return undefined;
  const opening = `model = bench.checkpoints[${/^\d+$/.test(ref) ? ref : literal(decodeURIComponent(ref))}]`;
  const { rows, download, ...options } = fields;
  if (action === "download") return [opening, invoked("path = model.download", ["."], { format })];
  if (action === "generate") return [opening, invoked("text = model.generate", [], fields), "print(text)"];
  if (action !== "predict") return undefined;
  if (download) return [opening, invoked("path = model.predict_file", [files, "."], options)];
  // The client's `predict` gives no activations.
  if (!rows || (Array.isArray(options.layers) && options.layers.length > 0)) return undefined;
  return [opening, invoked("predictions = model.predict", [rows], options), "print(predictions)"];
}

function statements(call: Call): string[] {
  const { method, path, body, files, form = {}, saves } = call;
  const fields = isRecord(body) ? body : Object.fromEntries(given(form).filter(([, each]) => each !== null));
  if (method === "POST" && path === "/jobs" && isRecord(fields.data)) {
    const { model_id: model, init_from = null, ...settings } = fields;
    const { dataset_id: dataset, target, ...data } = fields.data;
    const keywords = { target, model, init_from, ...settings, data: given(data).length ? data : undefined };
    return [invoked("model = bench.fit", [], { dataset, ...keywords })];
  }
  if (method === "POST" && path === "/datasets") return [invoked("dataset = bench.upload", [files], fields)];
  const values = [method, path, ...(body !== undefined || given(fields).length ? [fields] : [])];
  const request = invoked(`${saves ? "path" : "reply"} = bench.request`, values, {
    files,
    out: saves ? "." : undefined,
  });
  return checkpointCall(call, fields) ?? [request, ...(saves ? [] : ["print(reply)"])];
}

export function python(call: Call, base: string, needsToken: boolean): string {
  const connection = `bench = layersmith.connect(${literal(base.replace(/\/$/, ""))})`;
  const hint = needsToken ? "  # with the token in LAYERSMITH_TOKEN" : "";
  return ["import layersmith", "", connection + hint, ...statements(call), ""].join("\n");
}
