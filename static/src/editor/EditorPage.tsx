import "./editor.css";
import "./dialogs.css";

import { useWindowEvent } from "@mantine/hooks";
import { useQuery } from "@tanstack/react-query";
import { ReactFlowProvider, useReactFlow } from "@xyflow/react";
import { type ReactNode, useEffect, useLayoutEffect, useState } from "react";
import { Route, useLocation } from "wouter";
import { ApiError } from "../api/client";
import { jobsQuery, layersQuery, queryClient, queueQuery } from "../api/queries";
import { DataDialog } from "../data/DataDialog";
import { DeadEnd, Frame, Opening } from "../shell/Frame";
import { useRatesFollowing } from "../training/rates";
import { choose, dataChoice, jobData, useKeptStart, useSetup } from "../training/setup";
import { startQuery } from "../training/start";
import { Banners } from "./Banners";
import { Canvas } from "./canvas/Canvas";
import { useKinds } from "./catalogue";
import { useShortcuts } from "./commands/keyboard";
import { Picker } from "./commands/Picker";
import { HistoryDialog } from "./HistoryDialog";
import { Palette } from "./Palette";
import { CheckContext, useLiveCheck } from "./report";
import { SidePanel } from "./SidePanel";
import { StrandedDrafts } from "./saving/StrandedDrafts";
import {
  openSession,
  SessionContext,
  saves,
  useGraph,
  useScope,
  useSession,
  useSessionState,
} from "./session";
import { SourcePane } from "./source/SourcePane";
import { Toolbar } from "./Toolbar";
import { addressOf, scopePathOf, type Workspace, WorkspaceContext } from "./workspace";

async function open(id: number, location: string) {
  const session = await openSession(id);
  // Before the canvas is drawn, so that it is fitted to the block that the address names.
  session.enter(scopePathOf(location) ?? session.scope.path);
  await Promise.all([
    queryClient.fetchQuery(layersQuery),
    queryClient.fetchQuery(jobsQuery(id)),
    queryClient.fetchQuery(startQuery(id)),
  ]);
  return session;
}

export function EditorPage({ id }: { id: number }) {
  const [location] = useLocation();
  const opened = useQuery({
    queryKey: ["session", id],
    queryFn: () => open(id, location),
    staleTime: "static",
    gcTime: 0,
  });
  if (opened.error) {
    return (
      <>
        <DeadEnd title="This model cannot be opened" retry={opened.refetch}>
          {opened.error.message}
        </DeadEnd>
        <StrandedDrafts />
      </>
    );
  }
  if (!opened.data) return <Opening />;
  return (
    <SessionContext value={opened.data}>
      <ReactFlowProvider>
        <Provider>
          <Editor />
        </Provider>
      </ReactFlowProvider>
    </SessionContext>
  );
}

/** Provides the report apart from the editor itself, so that a new one renders only what reads it. */
function Provider({ children }: { children: ReactNode }) {
  const session = useSession();
  const [setup] = useSetup();
  const check = useLiveCheck(jobData(setup), setup);
  const isDataGone = check.error instanceof ApiError && check.error.status === 404;
  useEffect(() => {
    if (isDataGone) choose(session.model, dataChoice(null));
  }, [isDataGone, session]);
  const [location, navigate] = useLocation();
  const present: Workspace = {
    session,
    check,
    location,
    navigate,
    kinds: useKinds(useGraph()),
    flow: useReactFlow(),
  };
  const [workspace] = useState(present);
  Object.assign(workspace, present);
  useScopeInAddress();
  useNewsFromElsewhere();
  useRunsFromElsewhere();
  useKeptStart();
  useRatesFollowing();
  useShortcuts(workspace);
  return (
    <WorkspaceContext value={workspace}>
      <CheckContext value={check}>{children}</CheckContext>
    </WorkspaceContext>
  );
}

function useScopeInAddress() {
  const session = useSession();
  const [location, navigate] = useLocation();
  const [asked, shown] = [scopePathOf(location), useScope().path];
  useLayoutEffect(() => {
    if (asked !== undefined) session.enter(asked);
  }, [asked, session]);
  // An undo may take the open block away, and a link may name one that is gone.
  useEffect(() => {
    if (asked !== undefined && shown === session.scope.path && asked !== shown)
      navigate(addressOf(shown), { replace: true });
  }, [asked, shown, session, navigate]);
}

function useNewsFromElsewhere() {
  const session = useSession();
  useWindowEvent("focus", () => session.catchUp());
  useEffect(() => {
    const hear = ({ data }: MessageEvent) => data === session.model.id && session.catchUp();
    saves.addEventListener("message", hear);
    return () => saves.removeEventListener("message", hear);
  }, [session]);
}

/** Notices in the queue the runs that were started elsewhere, as a model's are polled only while one is active. */
function useRunsFromElsewhere() {
  const { id } = useSession().model;
  const active = useQuery({
    ...queueQuery,
    select: (jobs) => jobs.find((job) => job.model_id === id)?.id,
  }).data;
  useEffect(() => {
    if (active !== undefined) void queryClient.invalidateQueries(jobsQuery(id));
  }, [active, id]);
}

function Editor() {
  const name = useSessionState((state) => state.name);
  return (
    <>
      <Frame title={name} bar={<Toolbar />}>
        <main className="editor">
          <Palette />
          <div className="stage">
            <Banners />
            <Canvas />
            <SourcePane />
          </div>
          <SidePanel />
        </main>
      </Frame>
      <Picker />
      <Route path="/data" component={DataDialog} />
      <Route path="/history" component={HistoryDialog} />
    </>
  );
}
