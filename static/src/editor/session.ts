/** One open model: its edit history, and the saving of it. A session outlives its view, so saves go on after leaving. */

import { readLocalStorageValue } from "@mantine/hooks";
import { createContext, use } from "react";
import { createStore, useStore } from "zustand";
import { ApiError, api, reply } from "../api/client";
import { fetchModel, refresh } from "../api/queries";
import type { Model } from "../api/types";
import type { Edit } from "../document/edits";
import { blocksOf, type Graph, isGraph, type Layer, namesOf, withUniqueNames } from "../document/graph";
import { type History, record, redo, startHistory, undo } from "../document/history";
import { withPositions } from "../document/layout";
import { type Scope, scopeAt } from "../document/scope";
import { counted } from "../shell/format";
import type { Measure } from "./findings";

const SAVE_DELAY_MS = 500;
const RETRY_DELAY_MS = 3000;
/** Each is a copy of the document in the browser's small storage. Forgetting one costs at most a question. */
const MOST_UNANSWERED = 3;

interface Draft {
  name: string;
  graph: Graph;
  /** The stored version that the edits were made on. */
  version: number;
}

interface KeptDraft extends Draft {
  unanswered?: string[];
}

export interface SessionState {
  name: string;
  history: History;
  saved: Draft;
  failure: Error | null;
  /** What someone else saved in the meantime. Nothing is saved until the user has chosen. */
  conflict: Model | null;
  scope: Scope;
  /** The names of layers and the ids of links, in the scope. The last is where the keyboard is. */
  selection: string[];
  /** The cost that the layers show. */
  measure: Measure;
  /** What the editor did to the document by itself. */
  notice: string | null;
}

/** Tells this browser's other tabs which model was saved. */
export const saves = new BroadcastChannel("layersmith:saves");

export function isUnsaved({ name, history, saved }: SessionState): boolean {
  return name !== saved.name || history.present !== saved.graph;
}

/** Ids are per data folder, and one address may serve several folders over time. */
export function storageKey(model: Model, topic: string): string {
  return `layersmith:${topic}:${model.id}:${model.created_at}`;
}

function contentOf({ name, graph }: Model | Draft): string {
  return JSON.stringify([name, graph]);
}

function renamingNotice(graph: Graph, unique: Graph): string {
  const namesIn = (whole: Graph) =>
    [whole, ...blocksOf(whole).map(([, body]) => body)].flatMap(({ layers }) =>
      layers.map(({ name }) => name),
    );
  const before = namesIn(graph);
  const [first, ...others] = namesIn(unique).flatMap((name, index) =>
    name === before[index] ? [] : `Two layers were named ${before[index]}, so the later one is now ${name}.`,
  );
  return others.length > 0
    ? `${first} The same was done for ${counted(others.length, "other layer")}.`
    : `${first}`;
}

function stateOf(model: Model, graph: Graph, path = "") {
  const unique = withUniqueNames(graph);
  const present = withPositions(unique);
  // Positions alone are not worth a version, but new names are.
  const saved = { name: model.name, graph: unique === graph ? present : graph, version: model.version };
  const notice = unique === graph ? null : renamingNotice(graph, unique);
  const scope = scopeAt(present, path);
  return {
    name: saved.name,
    history: startHistory(present),
    saved,
    failure: null,
    conflict: null,
    scope,
    notice,
  };
}

export class Session {
  readonly store;
  private readonly draftKey: string;
  private storedDraft: string | null = null;
  /** The contents of saves that a reload or a lost connection left without an answer. The server may hold one. */
  private unanswered: string[] = [];
  private timer?: number;
  private saving = Promise.resolve();

  constructor(
    readonly model: Model,
    graph: Graph,
  ) {
    this.store = createStore<SessionState>(() => ({
      ...stateOf(model, graph),
      selection: [],
      measure: "parameters",
    }));
    this.draftKey = storageKey(model, "draft");
    this.store.subscribe((state, before) => {
      if (state.history.present !== before.history.present || state.name !== before.name)
        this.saveIn(SAVE_DELAY_MS);
      if (state.history !== before.history || state.name !== before.name || state.saved !== before.saved)
        this.keepDraft();
    });
    const draft = readLocalStorageValue<KeptDraft | undefined>({ key: this.draftKey });
    if (draft && contentOf(draft) === contentOf(model)) localStorage.removeItem(this.draftKey);
    else if (draft) this.restore(draft);
    if (isUnsaved(this.store.getState())) this.saveIn(SAVE_DELAY_MS);
  }

  get graph(): Graph {
    return this.store.getState().history.present;
  }

  get scope(): Scope {
    return this.store.getState().scope;
  }

  get selection(): string[] {
    return this.store.getState().selection;
  }

  /** The selected layers, in the order of the flow. */
  get selected(): Layer[] {
    const names = new Set(this.selection);
    return this.scope.body.layers.filter(({ name }) => names.has(name));
  }

  /** Edits the open scope, and gives the names of the layers that are new in it. */
  edit = (edits: Edit | Edit[], gesture?: string): string[] => {
    const { body, block } = this.scope;
    this.step((history) => record(history, edits, gesture, block));
    const old = namesOf(body);
    return this.scope.body.layers.map(({ name }) => name).filter((name) => !old.has(name));
  };

  undo = () => this.step(undo);
  redo = () => this.step(redo);
  select = (selection: string[]) => this.store.setState({ selection });
  rename = (name: string) => this.store.setState({ name });

  enter(path: string): void {
    const scope = scopeAt(this.graph, path);
    if (scope.path !== this.scope.path) this.store.setState({ scope, selection: [] });
  }

  /** Takes over what was saved elsewhere, unless there are edits here: saving those will raise the conflict. */
  catchUp(): void {
    this.saving = this.saving.then(async () => {
      // Missing the news loses nothing, since every save names the version that it builds on.
      const theirs = await fetchModel(this.model.id).catch(() => undefined);
      const state = this.store.getState();
      if (!theirs || theirs.version <= state.saved.version || isUnsaved(state) || !isGraph(theirs.graph))
        return;
      const notice = "This model was changed elsewhere. The canvas shows the new version.";
      this.store.setState({ ...stateOf(theirs, theirs.graph, state.scope.path), notice });
    });
  }

  /** Saves now, one request at a time, and gives the version that holds the canvas. */
  async flush(): Promise<number> {
    this.saving = this.saving.then(() => this.save());
    await this.saving;
    const { conflict, failure, saved } = this.store.getState();
    if (conflict) throw new Error("This model was changed elsewhere. Choose which version to keep first.");
    if (failure) throw failure;
    return saved.version;
  }

  keepMine(theirs: Model): void {
    this.store.setState(({ saved }) => ({
      conflict: null,
      saved: { ...saved, graph: { ...saved.graph }, version: theirs.version },
    }));
    this.saveIn(0);
  }

  /** Undo brings the user's own version back. */
  takeTheirs(theirs: Model, graph: Graph): void {
    const state = stateOf(theirs, graph, this.scope.path);
    this.store.setState({ ...state, history: { ...state.history, past: [this.graph] } });
  }

  private step(change: (history: History) => History): void {
    const before = this.store.getState();
    const history = change(before.history);
    if (history === before.history) return;
    const scope = scopeAt(history.present, before.scope.path);
    this.store.setState({
      history,
      scope,
      notice: null,
      ...(scope.path !== before.scope.path && { selection: [] }),
    });
  }

  private saveIn(delay: number): void {
    clearTimeout(this.timer);
    // A failure is shown from the store.
    this.timer = setTimeout(() => this.flush().catch(() => {}), delay);
  }

  private draft(): Draft {
    const { name, saved } = this.store.getState();
    return { name, graph: this.graph, version: saved.version };
  }

  private async save(): Promise<void> {
    const state = this.store.getState();
    if (state.conflict) return;
    if (!isUnsaved(state)) return this.store.setState({ failure: null });
    try {
      this.store.setState({ ...(await this.send(this.draft())), failure: null });
      saves.postMessage(this.model.id);
      void refresh("models");
    } catch (error) {
      const failure = error as ApiError;
      this.store.setState({ failure });
      if (failure.status === 401 || (failure.status ?? 500) >= 500) this.saveIn(RETRY_DELAY_MS);
    }
  }

  private async send(draft: Draft): Promise<Partial<SessionState>> {
    const path = { model_id: this.model.id };
    this.unanswered = [...new Set([...this.unanswered, contentOf(draft)])].slice(-MOST_UNANSWERED);
    this.keepDraft();
    try {
      const { version } = await reply(api.PUT("/api/models/{model_id}", { params: { path }, body: draft }));
      this.unanswered = [];
      return { saved: { ...draft, version } };
    } catch (error) {
      if (!(error instanceof ApiError && error.status === 409)) throw error;
      const theirs = await fetchModel(this.model.id);
      // A save whose answer was lost is no conflict.
      const isOurs = this.unanswered.splice(0).includes(contentOf(theirs));
      if (!isOurs) return { conflict: theirs };
      const rebased = { ...draft, version: theirs.version };
      return contentOf(theirs) === contentOf(draft) ? { saved: rebased } : this.send(rebased);
    }
  }

  /** Unsaved edits wait in the browser. Another tab's draft is never cleared. */
  private keepDraft(): void {
    if (isUnsaved(this.store.getState())) {
      this.storedDraft = JSON.stringify({ ...this.draft(), unanswered: this.unanswered });
      localStorage.setItem(this.draftKey, this.storedDraft);
    } else if (localStorage.getItem(this.draftKey) === this.storedDraft) {
      localStorage.removeItem(this.draftKey);
    }
  }

  private restore({ name, graph, version, unanswered = [] }: KeptDraft): void {
    const hasArrived = unanswered.includes(contentOf(this.model));
    if (!hasArrived) this.unanswered = unanswered;
    this.store.setState(({ saved }) => ({
      name,
      history: { past: [saved.graph], present: graph, future: [] },
      scope: scopeAt(graph, ""),
      saved: hasArrived ? saved : { ...saved, version },
    }));
  }
}

const sessions = new Map<number, Session>();

addEventListener("beforeunload", (event) => {
  if ([...sessions.values()].some(({ store }) => isUnsaved(store.getState()))) event.preventDefault();
});

/** The model's session, with its undo history if it was open before and nobody has changed it since. */
export async function openSession(id: number): Promise<Session> {
  const model = await fetchModel(id);
  const known = sessions.get(id);
  const state = known?.store.getState();
  if (known && state && (isUnsaved(state) || state.saved.version >= model.version)) return known;
  if (!isGraph(model.graph)) {
    const causes = model.report.problems
      .filter(({ severity }) => severity === "error")
      .map((problem) => problem.message)
      .join(" ");
    throw new Error(`Its document is too broken to draw. ${causes} Mend it over the API, then try again.`);
  }
  const session = new Session(model, model.graph);
  sessions.set(id, session);
  return session;
}

export const SessionContext = createContext<Session | null>(null);

export function useSession(): Session {
  return use(SessionContext) as Session;
}

export function useSessionState<T>(selector: (state: SessionState) => T): T {
  return useStore(useSession().store, selector);
}

export function useScope(): Scope {
  return useSessionState((state) => state.scope);
}

/** The whole document, whichever block is open. */
export function useGraph(): Graph {
  return useSessionState((state) => state.history.present);
}
