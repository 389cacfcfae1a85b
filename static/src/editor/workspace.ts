/**
 * Holds all that an action needs, in one object for as long as the editor is open, so that holding it causes
 * no render.
 */

import type { ReactFlowInstance } from "@xyflow/react";
import { createContext, use } from "react";
import type { Kinds } from "./catalogue";
import type { Check } from "./report";
import type { Session } from "./session";

export interface Workspace {
  session: Session;
  kinds: Kinds;
  check: Check;
  flow: ReactFlowInstance;
  /** Holds the address under the model's. */
  location: string;
  navigate: (to: string) => void;
}

export const WorkspaceContext = createContext<Workspace | null>(null);

export function useWorkspace(): Workspace {
  return use(WorkspaceContext) as Workspace;
}

const IN_BLOCK = "/blocks/";

export function addressOf(scopePath: string): string {
  return scopePath ? IN_BLOCK + scopePath : "/";
}

/**
 * Returns the scope that an address names, or undefined for a panel or a dialog, which leave the open scope
 * as it is.
 */
export function scopePathOf(location: string): string | undefined {
  return location === "/" ? "" : location.startsWith(IN_BLOCK) ? location.slice(IN_BLOCK.length) : undefined;
}

/** Shows a scope beside the Design tab, adding no step to the browser's history if it is there already. */
export function openDesign({ session, location, navigate }: Workspace, path = session.scope.path): void {
  session.enter(path);
  if (location !== addressOf(session.scope.path)) navigate(addressOf(session.scope.path));
}
