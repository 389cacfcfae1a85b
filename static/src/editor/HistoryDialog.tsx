import { Badge, Button, Group, Modal, Text, UnstyledButton } from "@mantine/core";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useMemo, useState } from "react";
import { api, reply } from "../api/client";
import { jobsQuery } from "../api/queries";
import { changedLayers, describeDifferences } from "../document/differences";
import { type Graph, isGraph, withUniqueNames } from "../document/graph";
import { formatTime } from "../shell/format";
import { Message } from "../shell/Message";
import { Pager, usePaging } from "../shell/paging";
import { Empty, Loaded } from "../shell/states";
import { jobData, useSetup } from "../training/setup";
import { replaceDocument } from "./actions/files";
import { Diagram } from "./canvas/Diagram";
import { focusCanvas } from "./canvas/view";
import { useCheckOf } from "./report";
import { useGraph, useSession } from "./session";
import { openDesign, useWorkspace } from "./workspace";

const PAGE_SIZE = 50;

export function HistoryDialog() {
  const workspace = useWorkspace();
  const model_id = workspace.session.model.id;
  const paging = usePaging(PAGE_SIZE);
  const [chosen, setChosen] = useState<number>();
  const jobs = useQuery(jobsQuery(model_id)).data ?? [];
  const versions = useQuery({
    queryKey: ["models", model_id, "versions", paging.range],
    queryFn: () =>
      reply(
        api.GET("/api/models/{model_id}/versions", { params: { path: { model_id }, query: paging.range } }),
      ),
    placeholderData: keepPreviousData,
    gcTime: 0,
  });
  const shown = chosen ?? versions.data?.items[0]?.version;
  function close() {
    openDesign(workspace);
    focusCanvas();
  }
  return (
    <Modal opened onClose={close} title="History" size={920}>
      <Loaded query={versions} what="the history">
        {({ items, total }) => (
          <div className="versions">
            <div className="scrolls">
              {items.map(({ version, created_at, summary, set_aside }) => (
                <UnstyledButton
                  key={version}
                  className="version"
                  aria-pressed={version === shown}
                  onClick={() => setChosen(version)}
                >
                  <Group gap={6} wrap="nowrap">
                    <b>Version {version}</b>
                    {jobs.some((job) => job.model_version === version) && <Badge>Trained</Badge>}
                    {set_aside && <Badge color="gray">Set aside</Badge>}
                    <time dateTime={created_at}>{formatTime(created_at)}</time>
                  </Group>
                  <Message text={summary} />
                </UnstyledButton>
              ))}
              <Pager paging={paging} total={total} />
            </div>
            {shown !== undefined && <Version version={shown} onRestore={close} />}
          </div>
        )}
      </Loaded>
    </Modal>
  );
}

function Version({ version, onRestore }: { version: number; onRestore: () => void }) {
  const path = { model_id: useSession().model.id, version };
  const query = useQuery({
    queryKey: ["version", path],
    queryFn: () => reply(api.GET("/api/models/{model_id}/versions/{version}", { params: { path } })),
    gcTime: 0,
  });
  return (
    <section className="version-view" aria-label={`Version ${version}`}>
      <Loaded query={query} what="this version">
        {({ graph }) =>
          isGraph(graph) ? (
            <Preview stored={graph} onRestore={onRestore} />
          ) : (
            <Empty title="This version cannot be drawn">It was saved as a faulty draft.</Empty>
          )
        }
      </Loaded>
    </section>
  );
}

function Preview({ stored, onRestore }: { stored: Graph; onRestore: () => void }) {
  const workspace = useWorkspace();
  const present = useGraph();
  const [setup] = useSetup();
  const graph = useMemo(() => withUniqueNames(stored), [stored]);
  const changed = useMemo(() => changedLayers(graph, present), [graph, present]);
  const report = useCheckOf(graph, jobData(setup), setup).data;
  function restore() {
    replaceDocument(workspace, graph);
    onRestore();
  }
  return (
    <>
      <Diagram graph={graph} report={report} changed={changed} />
      <Group p="xs" wrap="nowrap">
        <Text size="xs" c="dimmed" flex={1}>
          <Message text={describeDifferences(graph, present)} />
          <br />
          Undo takes a restore back.
        </Text>
        <Button onClick={restore}>Restore this version</Button>
      </Group>
    </>
  );
}
