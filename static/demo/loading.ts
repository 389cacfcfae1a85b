import { env, InferenceSession } from "onnxruntime-web/wasm";
import type { Description } from "./description";

const FOLDER = (document.currentScript as HTMLScriptElement).src;

/** Returns the text that a script of the demo holds. A page that is opened from a file can fetch nothing. */
function contentOf(name: string): Promise<string> {
  const script: HTMLScriptElement & { content?: string } = document.createElement("script");
  return new Promise<string>((resolve, reject) => {
    script.onload = script.onerror = () =>
      script.content === undefined
        ? reject(
            new Error(`The file ${name} is missing or damaged. The demo needs all the files of its zip.`),
          )
        : resolve(script.content);
    script.src = new URL(name, FOLDER).href;
    document.head.append(script);
  }).finally(() => script.remove());
}

async function bytesOf(name: string): Promise<Blob> {
  const text = atob(await contentOf(name));
  const bytes = new Uint8Array(text.length);
  for (let place = 0; place < text.length; place++) bytes[place] = text.charCodeAt(place);
  return new Blob([bytes]);
}

async function runtime(): Promise<ArrayBuffer> {
  const packed = await bytesOf("runtime.js");
  return new Response(packed.stream().pipeThrough(new DecompressionStream("gzip"))).arrayBuffer();
}

export async function loadDescription(): Promise<Description> {
  return JSON.parse(await contentOf("model.js"));
}

/** Starts the model, and reports the share of its files that have come. */
export async function loadSession(parts: string[], onProgress: (share: number) => void) {
  let loaded = 0;
  const counted = <T>(file: T) => {
    onProgress(++loaded / (parts.length + 1));
    return file;
  };
  const [wasmBinary, ...pieces] = await Promise.all([
    runtime().then(counted),
    ...parts.map((name) => bytesOf(name).then(counted)),
  ]);
  // Threads would need headers that a static host does not send.
  Object.assign(env.wasm, { wasmBinary, numThreads: 1 });
  env.logLevel = "fatal";
  return InferenceSession.create(await new Blob(pieces).arrayBuffer(), { logSeverityLevel: 4 });
}
