import "./editor.css";

import { useHotkeys } from "@mantine/hooks";
import { useQuery } from "@tanstack/react-query";
import { ReactFlowProvider } from "@xyflow/react";
import { useEffect } from "react";
import { Route } from "wouter";
import { ApiError } from "../api/client";
import { jobsQuery, layersQuery, queryClient } from "../api/queries";
import { DataDialog } from "../data/DataDialog";
import { DeadEnd, Frame, Opening } from "../shell/Frame";
import { choose, dataChoice, jobData, useSetup } from "../training/setup";
import { Canvas } from "./canvas/Canvas";
import { Palette } from "./Palette";
import { CheckContext, useLiveCheck } from "./report";
import { SaveTrouble } from "./SaveTrouble";
import { SidePanel } from "./SidePanel";
import { openSession, SessionContext, useSession, useSessionState } from "./session";
import { Toolbar } from "./Toolbar";

async function open(id: number) {
  const session = await openSession(id);
  await Promise.all([queryClient.fetchQuery(layersQuery), queryClient.fetchQuery(jobsQuery(id))]);
  return session;
}

export function EditorPage({ id }: { id: number }) {
  const opened = useQuery({
    queryKey: ["session", id],
    queryFn: () => open(id),
    staleTime: "static",
    gcTime: 0,
  });
  if (opened.error) {
    return (
      <DeadEnd title="This model cannot be opened" retry={opened.refetch}>
        {opened.error.message}
      </DeadEnd>
    );
  }
  if (!opened.data) return <Opening />;
  return (
    <SessionContext value={opened.data}>
      <ReactFlowProvider>
        <Editor />
      </ReactFlowProvider>
    </SessionContext>
  );
}

function Editor() {
  const session = useSession();
  const name = useSessionState((state) => state.name);
  const [setup] = useSetup();
  const check = useLiveCheck(jobData(setup), Number(setup.batchSize) || undefined);
  const isDataGone = check.error instanceof ApiError && check.error.status === 404;
  useEffect(() => {
    if (isDataGone) choose(session.model, dataChoice(null));
  }, [isDataGone, session]);
  useHotkeys([
    ["mod+Z", session.undo],
    ["mod+shift+Z", session.redo],
    ["mod+Y", session.redo],
  ]);
  return (
    <CheckContext value={check}>
      <Frame title={name} bar={<Toolbar />}>
        <main className="editor">
          <Palette />
          <div className="stage">
            <SaveTrouble />
            <Canvas />
          </div>
          <SidePanel />
        </main>
      </Frame>
      <Route path="/data" component={DataDialog} />
    </CheckContext>
  );
}
