import type { Fix } from "../../api/types";
import type { Patch } from "../../document/edits";
import { joinPath } from "../../document/scope";
import { reveal } from "../canvas/view";
import { pick } from "../commands/picking";
import type { Workspace } from "../workspace";
import { showLayer } from "./moving";

/** Applies a fix. Its patch finds layers by number, so it may only meet the document that it was made for. */
export function applyFix(workspace: Workspace, fix: Fix): void {
  const { session, check } = workspace;
  if (!check.describes(session.graph)) return;
  const [added] = session.edit({ kind: "patch", patch: fix.patch as unknown as Patch });
  reveal(workspace, added);
}

export function showNextProblem(workspace: Workspace): void {
  const { session, check } = workspace;
  const paths = [...new Set(check.report?.problems.flatMap(({ layer }) => layer ?? []))];
  const here = joinPath(session.scope.path, session.selection.at(-1));
  const next = paths[(paths.indexOf(here) + 1) % paths.length];
  if (next) showLayer(workspace, next);
}

/** Returns the fixes of the selected layers, or with none selected all that there are. */
export function fixesAtHand({ session, check }: Workspace) {
  const problems =
    session.selected.length > 0
      ? session.selected.flatMap(({ name }) => check.findings.get(name)?.problems ?? [])
      : (check.report?.problems ?? []);
  return check.describes(session.graph)
    ? problems.flatMap(({ message, fixes }) => fixes.map((fix) => ({ fix, message })))
    : [];
}

export function pickFix(workspace: Workspace): void {
  const plain = (text: string) => text.replaceAll("`", "");
  const choices = fixesAtHand(workspace).map(({ fix, message }) => ({
    label: plain(fix.label),
    detail: plain(message),
    run: () => applyFix(workspace, fix),
  }));
  pick({ title: "Apply a fix", choices });
}
