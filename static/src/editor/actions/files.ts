/** Saves the document and its image as files, and imports files. */

import { frozenStatesIn } from "../../document/freezing";
import { type Graph, isGraph, withUniqueNames } from "../../document/graph";
import { importDropped, isModelFile } from "../../home/importing";
import { notifyFailure } from "../../shell/dialogs";
import { drawSvg, toPng } from "../canvas/image";
import { fitTo, LAYERS_AT_OPENING } from "../canvas/view";
import { openDesign, type Workspace } from "../workspace";

const MAX_BYTES = 20e6;

export function saveAs(name: string, content: Blob): void {
  const href = URL.createObjectURL(content);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}

function download({ session }: Workspace, extension: string, content: Blob): void {
  saveAs(`${session.store.getState().name}.${extension}`, content);
}

export function exportDocument(workspace: Workspace): void {
  const text = `${JSON.stringify(workspace.session.graph, null, 2)}\n`;
  download(workspace, "json", new Blob([text], { type: "application/json" }));
}

export function saveImage(workspace: Workspace, format: "svg" | "png"): void {
  const { session, kinds, check } = workspace;
  const { measure, scope } = session.store.getState();
  const frozenState = frozenStatesIn(session.graph, scope);
  const svg = drawSvg({ body: scope.body, kinds, findings: check.findings, frozenState, measure });
  if (format === "svg") download(workspace, format, new Blob([svg], { type: "image/svg+xml" }));
  else
    toPng(svg).then((png) => download(workspace, format, png), notifyFailure("The image could not be made"));
}

/** Replaces the document in one edit, which Undo takes back. */
export function replaceDocument(workspace: Workspace, graph: Graph): void {
  const { session } = workspace;
  openDesign(workspace, "");
  session.edit({ kind: "replace", graph: withUniqueNames(graph) });
  session.select([]);
  fitTo(workspace, session.graph.layers.slice(0, LAYERS_AT_OPENING));
}

async function readDocument(file: File): Promise<Graph> {
  const advice = "Choose a .json file that was exported from a model. Data is chosen under Train.";
  if (file.size > MAX_BYTES) throw new Error(`It is too large for a model document. ${advice}`);
  const value = await new Response(file)
    .json()
    .catch(() => Promise.reject(new Error(`It is not JSON. ${advice}`)));
  if (!isGraph(value))
    throw new Error(`It has no list of \`layers\`, each with a \`name\` and a \`type\`. ${advice}`);
  return value;
}

/** Imports files. One with weights becomes a model of its own, since Undo could not take a checkpoint back. */
export function importFiles(workspace: Workspace, files: File[]): Promise<void> {
  if (files.some(isModelFile)) return importDropped(files);
  const [file] = files;
  if (!file) return Promise.resolve();
  return readDocument(file).then(
    (graph) => replaceDocument(workspace, graph),
    notifyFailure(`${file.name} cannot be imported`),
  );
}

export function chooseFile(workspace: Workspace): void {
  const accept = ".json,.onnx,.data,.safetensors";
  const input = Object.assign(document.createElement("input"), { type: "file", accept, multiple: true });
  input.onchange = () => importFiles(workspace, [...(input.files ?? [])]);
  input.click();
}
