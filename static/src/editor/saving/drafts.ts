/** Keeps unsaved edits in the browser. Each tab has a draft of its own for each model. */

import type { Graph } from "../../document/graph";

const PREFIX = "layersmith:draft:";
/** A tab that answers later than this is taken for closed. Its edits are then saved twice, which loses nothing. */
const ROLL_CALL_MS = 300;

export interface Draft {
  name: string;
  graph: Graph;
  /** Holds the stored version that the edits were made on. */
  version: number;
}

export interface KeptDraft extends Draft {
  /** Holds the name that the model had before the edits. */
  savedName?: string;
  unanswered?: string[];
  keptAt?: number;
}

export interface FoundDraft extends KeptDraft {
  key: string;
  modelId: number;
}

const ownKeys = new Set<string>();
/** Finds the open tabs: a null asks for the keys that they write to, and a list answers. Web Locks would need HTTPS. */
const rollCall = new BroadcastChannel("layersmith:drafts");
rollCall.addEventListener("message", ({ data }) => data === null && rollCall.postMessage([...ownKeys]));

/** Returns a key that no other tab writes to. */
export function claimKey(prefix: string): string {
  const key = `${prefix}:${crypto.getRandomValues(new Uint32Array(2)).join("-")}`;
  ownKeys.add(key);
  return key;
}

/** Returns whether the browser had room for the draft. */
export function writeDraft(key: string, draft: KeptDraft): boolean {
  try {
    localStorage.setItem(key, JSON.stringify({ ...draft, keptAt: Date.now() }));
    return true;
  } catch {
    return false;
  }
}

function readDraft(key: string): FoundDraft | undefined {
  const text = localStorage.getItem(key);
  return text
    ? { ...JSON.parse(text), key, modelId: Number.parseInt(key.slice(PREFIX.length), 10) }
    : undefined;
}

/** Returns whether nobody has written or removed the draft since it was found. */
export function isUntouched({ key, keptAt }: FoundDraft): boolean {
  const present = readDraft(key);
  return present !== undefined && present.keptAt === keptAt;
}

export function removeDraft(draft: FoundDraft): void {
  if (isUntouched(draft)) localStorage.removeItem(draft.key);
}

/** Returns the drafts of all tabs, the newest first. */
export function findDrafts(prefix = PREFIX): FoundDraft[] {
  return Object.keys(localStorage)
    .flatMap((key) => (key.startsWith(prefix) && readDraft(key)) || [])
    .sort((one, other) => (other.keptAt ?? 0) - (one.keptAt ?? 0));
}

/** Returns the drafts whose tabs were closed or reloaded, the newest first. */
export async function abandonedDrafts(prefix: string): Promise<FoundDraft[]> {
  const others = findDrafts(prefix).filter(({ key }) => !ownKeys.has(key));
  if (others.length === 0) return [];
  const claimed: string[] = [];
  const hear = ({ data }: MessageEvent<string[] | null>) => claimed.push(...(data ?? []));
  rollCall.addEventListener("message", hear);
  rollCall.postMessage(null);
  await new Promise((resolve) => setTimeout(resolve, ROLL_CALL_MS));
  rollCall.removeEventListener("message", hear);
  return others.filter((draft) => !claimed.includes(draft.key) && isUntouched(draft));
}
