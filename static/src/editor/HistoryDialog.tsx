import { Badge, Button, Group, Modal, Text, UnstyledButton } from "@mantine/core";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useMemo, useState } from "react";
import { api, reply } from "../api/client";
import { jobsQuery } from "../api/queries";
import type { Model } from "../api/types";
import { changedLayers } from "../document/differences";
import { isGraph, namesOf, withUniqueNames } from "../document/graph";
import { counted, formatTime } from "../shell/format";
import { Message } from "../shell/Message";
import { Pager, usePaging } from "../shell/paging";
import { Empty, Loaded } from "../shell/states";
import { replaceDocument } from "./actions/files";
import { Diagram } from "./canvas/Diagram";
import { focusCanvas } from "./canvas/view";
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
              {items.map(({ version, created_at, summary }) => (
                <UnstyledButton
                  key={version}
                  className="version"
                  aria-pressed={version === shown}
                  onClick={() => setChosen(version)}
                >
                  <Group gap={6} wrap="nowrap">
                    <b>Version {version}</b>
                    {jobs.some((job) => job.model_version === version) && <Badge>Trained</Badge>}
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
        {(model) => <Preview model={model} onRestore={onRestore} />}
      </Loaded>
    </section>
  );
}

function Preview({ model, onRestore }: { model: Model; onRestore: () => void }) {
  const workspace = useWorkspace();
  const present = useGraph();
  const graph = useMemo(() => (isGraph(model.graph) ? withUniqueNames(model.graph) : undefined), [model]);
  const changed = useMemo(() => graph && changedLayers(graph, present), [graph, present]);
  if (!graph || !changed)
    return <Empty title="This version cannot be drawn">It was saved as a faulty draft.</Empty>;
  const names = namesOf(graph);
  const later = present.layers.filter(({ name }) => !names.has(name)).length;
  const differences = [
    changed.size > 0 && `It differs from the canvas in ${counted(changed.size, "layer")}.`,
    later > 0 && `It lacks ${counted(later, "layer")} that the canvas has.`,
  ].filter(Boolean);
  function restore() {
    if (graph) replaceDocument(workspace, graph);
    onRestore();
  }
  return (
    <>
      <Diagram graph={graph} report={model.report} changed={changed} />
      <Group p="xs" wrap="nowrap">
        <Text size="xs" c="dimmed" flex={1}>
          {differences.join(" ") || "It has the same layers as the canvas."}
          <br />
          Undo takes a restore back.
        </Text>
        <Button onClick={restore}>Restore this version</Button>
      </Group>
    </>
  );
}
