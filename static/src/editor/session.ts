/**
 * Holds one open model: its edit history, and the saving of it. A session outlives its view, so saves go on
 * after leaving.
 */

import { createContext, use } from "react";
import { createStore, useStore } from "zustand";
import { type ApiError, useConnection } from "../api/client";
import { fetchModel, refresh } from "../api/queries";
import type { Model } from "../api/types";
import type { Edit } from "../document/edits";
import { blocksOf, type Graph, isGraph, type Layer, namesOf, withUniqueNames } from "../document/graph";
import { type History, record, redo, startHistory, undo } from "../document/history";
import { withPositions } from "../document/layout";
import { type Scope, scopeAt } from "../document/scope";
import { counted } from "../shell/format";
import type { Measure } from "./findings";
import { presentGesture } from "./gestures";
import {
  abandonedDrafts,
  claimKey,
  type Draft,
  type FoundDraft,
  isUntouched,
  removeDraft,
  writeDraft,
} from "./saving/drafts";
import { lostRename, mergedName } from "./saving/names";
import { hasStatus, ModelRequests } from "./saving/requests";

const SAVE_DELAY_MS = 500;
const RETRY_DELAY_MS = 3000;
/**
 * Limits the unanswered saves, each a copy of the document in the browser's small storage. Forgetting one
 * costs at most a question.
 */
const MAX_UNANSWERED = 3;

export interface SessionState {
  name: string;
  history: History;
  saved: Draft;
  failure: Error | null;
  /** Holds what someone else saved in the meantime. Nothing is saved until the user has chosen. */
  conflict: Model | null;
  isDeleted: boolean;
  /** Tells whether the browser had no room for the unsaved edits. */
  isStorageFull: boolean;
  scope: Scope;
  /** Holds the names of layers and the ids of links, in the scope. The last is where the keyboard is. */
  selection: string[];
  /** Names the cost that the layers show. */
  measure: Measure;
  /** Says what the editor did to the document by itself. */
  notice: string | null;
}

/** Tells this browser's other tabs which model was saved. */
export const saves = new BroadcastChannel("layersmith:saves");

export function isUnsaved({ name, history, saved }: SessionState): boolean {
  return name !== saved.name || history.present !== saved.graph;
}

/**
 * Returns a model's key in the browser's storage. Ids are per data folder, and one address may serve several
 * over time.
 */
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
    isDeleted: false,
    scope,
    notice,
  };
}

export class Session {
  readonly store;
  readonly draftKey: string;
  private readonly requests: ModelRequests;
  /** Holds what the server holds at the version that the edits were made on, if that is known. */
  private storedContent: string | undefined;
  /** Holds the contents of saves that a reload or a lost connection left without an answer. The server may hold one. */
  private unanswered: string[] = [];
  private timer?: number;
  private saving = Promise.resolve();
  private waitingSave?: Promise<void>;

  constructor(
    readonly model: Model,
    graph: Graph,
    abandoned: FoundDraft[],
  ) {
    this.store = createStore<SessionState>(() => ({
      ...stateOf(model, graph),
      selection: [],
      measure: "parameters",
      isStorageFull: false,
    }));
    this.draftKey = claimKey(storageKey(model, "draft"));
    this.requests = new ModelRequests(model);
    this.storedContent = contentOf(model);
    this.store.subscribe((state, before) => {
      if (state.history.present !== before.history.present || state.name !== before.name)
        this.saveIn(SAVE_DELAY_MS);
      if (state.history !== before.history || state.name !== before.name || state.saved !== before.saved)
        this.keepDraft();
    });
    for (const draft of abandoned) if (contentOf(draft) === this.storedContent) removeDraft(draft);
    // The others are recovered after this one is saved.
    const newest = abandoned.find(isUntouched);
    if (newest) this.restore(newest);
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

  /** Returns the selected layers, in the order of the flow. */
  get selected(): Layer[] {
    const names = new Set(this.selection);
    return this.scope.body.layers.filter(({ name }) => names.has(name));
  }

  /** Edits the open scope, and gives the names of the layers that are new in it. */
  edit = (edits: Edit | Edit[], gesture?: string): string[] => {
    const { body, block } = this.scope;
    this.step((history) => record(history, edits, gesture && presentGesture(gesture), block));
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
    // Missing the news loses nothing, since every save names the version that it builds on.
    this.inTurn(async () => this.follow(await this.requests.latest())).then(
      () => this.recoverDrafts(),
      () => {},
    );
  }

  /** Saves now, and gives the version that holds the canvas. */
  async flush(): Promise<number> {
    this.waitingSave ??= this.inTurn(() => {
      this.waitingSave = undefined;
      return this.save();
    });
    await this.waitingSave;
    const { conflict, failure, isDeleted, saved } = this.store.getState();
    if (isDeleted) throw new Error("This model was deleted elsewhere. Save it as a new model first.");
    if (conflict) throw new Error("This model was changed elsewhere. Choose which version to keep first.");
    if (failure) throw failure;
    return saved.version;
  }

  /** Saves the canvas over the latest version, which is set aside in History. */
  async keepMine(): Promise<void> {
    await this.inTurn(async () => {
      const theirs = await this.requests.latest();
      const { version } = await this.requests.setAside(theirs.graph);
      const { name: mine, saved } = this.store.getState();
      const name = mergedName(saved.name, mine, theirs.name);
      this.storedContent = contentOf(theirs);
      this.store.setState({
        name,
        conflict: null,
        // The copy differs from every graph that Undo can bring back, so the canvas counts as unsaved.
        saved: { name: theirs.name, graph: { ...saved.graph }, version: theirs.version },
        notice: `Their edits are in History, as version ${version}.${lostRename(saved.name, name, theirs.name)}`,
      });
    });
    this.saveIn(0);
  }

  /** Sets the canvas aside in History, and loads the latest version. */
  takeTheirs(): Promise<void> {
    return this.inTurn(async () => {
      let graph: Graph;
      let kept: { version: number; model: Model };
      // The canvas can be edited while the answer is awaited.
      do {
        graph = this.graph;
        kept = await this.requests.setAside(graph);
      } while (graph !== this.graph);
      const { version, model: theirs } = kept;
      if (!isGraph(theirs.graph)) throw new Error("Their version is too broken to draw.");
      const { name: mine, saved, scope } = this.store.getState();
      const name = mergedName(saved.name, theirs.name, mine);
      const state = stateOf(theirs, theirs.graph, scope.path);
      this.storedContent = contentOf(theirs);
      this.store.setState({
        ...state,
        name,
        history: { ...state.history, past: [graph] },
        notice: `Your edits are in History, as version ${version}.${lostRename(saved.name, name, mine)}`,
      });
    });
  }

  /** Runs one exchange with the server at a time. */
  private inTurn(exchange: () => Promise<void>): Promise<void> {
    const done = this.saving.then(exchange);
    this.saving = done.catch((error) => {
      if (hasStatus(error, 404)) this.store.setState({ isDeleted: true });
    });
    return done;
  }

  /** Returns whether a save is due. One that got no answer may have arrived, even if its edit was undone since. */
  private get isPending(): boolean {
    return isUnsaved(this.store.getState()) || this.unanswered.length > 0;
  }

  private follow(theirs: Model): void {
    const { saved, scope, conflict, isDeleted } = this.store.getState();
    if (isDeleted) {
      // The server is back on the data folder that has the model.
      this.store.setState({ isDeleted: false });
      this.saveIn(0);
    }
    if (conflict) this.store.setState({ conflict: theirs });
    else if (theirs.version <= saved.version) return;
    else if (contentOf(theirs) === this.storedContent)
      this.store.setState({ saved: { ...saved, version: theirs.version } });
    else if (!this.isPending && isGraph(theirs.graph)) {
      const notice = "This model was changed elsewhere. The canvas shows the new version.";
      this.storedContent = contentOf(theirs);
      this.store.setState({ ...stateOf(theirs, theirs.graph, scope.path), notice });
    }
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
    const { conflict, isDeleted } = this.store.getState();
    if (conflict || isDeleted) return;
    if (!this.isPending) return this.store.setState({ failure: null });
    try {
      this.store.setState({ ...(await this.send(this.draft())), failure: null });
      saves.postMessage(this.model.id);
      void refresh("models");
      this.recoverDrafts();
    } catch (error) {
      const failure = error as ApiError;
      this.store.setState({ failure, isDeleted: failure.status === 404 });
      if (failure.status === 401 || (failure.status ?? 500) >= 500) this.saveIn(RETRY_DELAY_MS);
    }
  }

  private async send(draft: Draft): Promise<Partial<SessionState>> {
    this.unanswered = [...new Set([...this.unanswered, contentOf(draft)])].slice(-MAX_UNANSWERED);
    this.keepDraft();
    let stored: Model;
    try {
      stored = await this.requests.save(draft);
    } catch (error) {
      if (!hasStatus(error, 409)) throw error;
      stored = await this.requests.latest();
      // Neither a save whose answer was lost nor a version that changed nothing is a conflict.
      const isKnown = [...this.unanswered.splice(0), this.storedContent].includes(contentOf(stored));
      if (!isKnown) return { conflict: stored };
      if (contentOf(stored) !== contentOf(draft)) {
        this.storedContent = contentOf(stored);
        return this.send({ ...draft, version: stored.version });
      }
    }
    this.unanswered = [];
    this.storedContent = contentOf(stored);
    return { saved: { ...draft, version: stored.version } };
  }

  /** Keeps the unsaved edits in the browser. */
  private keepDraft(): void {
    const { saved, isStorageFull: wasFull } = this.store.getState();
    const { isPending, unanswered } = this;
    if (!isPending) localStorage.removeItem(this.draftKey);
    const isStorageFull =
      isPending && !writeDraft(this.draftKey, { ...this.draft(), savedName: saved.name, unanswered });
    if (isStorageFull !== wasFull) this.store.setState({ isStorageFull });
  }

  /** Saves the drafts that closed tabs left. One that cannot be saved now stays for the next time. */
  private recoverDrafts(): void {
    void abandonedDrafts(storageKey(this.model, "draft")).then((drafts) => {
      for (const draft of drafts) this.inTurn(() => this.recover(draft)).catch(() => {});
    });
  }

  private async recover(draft: FoundDraft): Promise<void> {
    if (!isUntouched(draft)) return;
    if (contentOf(draft) === this.storedContent) return removeDraft(draft);
    if (!this.isPending && draft.version === this.store.getState().saved.version) {
      this.restore(draft);
      return this.store.setState({ notice: "The canvas shows edits that a closed tab had not saved." });
    }
    const { version, model } = await this.requests.setAside(draft.graph);
    this.follow(model);
    const before = draft.savedName ?? draft.name;
    const name = mergedName(before, this.store.getState().name, draft.name);
    const notice = `Edits that a closed tab had not saved are in History, as version ${version}.`;
    this.store.setState({ name, notice: notice + lostRename(before, name, draft.name) });
    removeDraft(draft);
  }

  /** Puts a draft on the canvas, which makes it this tab's. */
  private restore(draft: FoundDraft): void {
    const { name, graph, version, savedName, unanswered = [] } = draft;
    const { saved, history, scope } = this.store.getState();
    const isCurrent = version === saved.version || unanswered.some((one) => one === this.storedContent);
    this.unanswered = isCurrent && version !== saved.version ? [] : unanswered;
    if (!isCurrent) this.storedContent = undefined;
    this.store.setState({
      name,
      history: { past: [...history.past, history.present], present: graph, future: [] },
      scope: scopeAt(graph, scope.path),
      saved: isCurrent ? saved : { ...saved, name: savedName ?? saved.name, version },
    });
    // With no room for a second copy, the first stays until the server has the edits.
    if (!this.store.getState().isStorageFull) removeDraft(draft);
  }
}

const sessions = new Map<number, Session>();

addEventListener("beforeunload", (event) => {
  if ([...sessions.values()].some(({ store }) => isUnsaved(store.getState()))) event.preventDefault();
});

useConnection.subscribe(({ isLost }, before) => {
  if (before.isLost && !isLost) for (const session of sessions.values()) session.catchUp();
});

/** Ends a deleted model's session, once its edits are saved as another model or discarded. */
export function closeSession(draftKey: string): void {
  for (const [id, session] of sessions) {
    if (session.draftKey !== draftKey) continue;
    session.store.setState({ isDeleted: true });
    sessions.delete(id);
    localStorage.removeItem(draftKey);
  }
}

/** Returns the model's session, with its undo history if it was open before and nobody has changed it since. */
export async function openSession(id: number): Promise<Session> {
  const model = await fetchModel(id);
  const known = sessions.get(id);
  const state = known?.store.getState();
  if (known?.model.created_at === model.created_at && state) {
    if (isUnsaved(state) || state.saved.version >= model.version) {
      known.catchUp();
      return known;
    }
  }
  if (!isGraph(model.graph)) {
    const causes = model.report.problems
      .filter(({ severity }) => severity === "error")
      .map((problem) => problem.message)
      .join(" ");
    throw new Error(`Its document is too broken to draw. ${causes} Fix it over the API, then try again.`);
  }
  const session = new Session(model, model.graph, await abandonedDrafts(storageKey(model, "draft")));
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

/** Returns the whole document, whichever block is open. */
export function useGraph(): Graph {
  return useSessionState((state) => state.history.present);
}
