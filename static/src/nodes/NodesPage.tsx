import { Stack, Table, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { nodesQuery, queueQuery } from "../api/queries";
import type { Job, Reply } from "../api/types";
import { counted, formatBytes } from "../shell/format";
import { Message, Warnings } from "../shell/Message";
import { Facts, Page, Section } from "../shell/Page";
import { Pager, usePaging } from "../shell/paging";
import { Empty, Loaded } from "../shell/states";

type Overview = Reply<"/api/nodes">;
type Node = Overview["items"][number];

export function NodesPage() {
  const query = useQuery(nodesQuery);
  const queue = useQuery(queueQuery).data ?? [];
  return (
    <Page title="Nodes" facts={query.data && <Message text={summary(query.data)} />}>
      <Loaded query={query} what="the nodes">
        {({ items, problem }) => (
          <>
            {items.length > 0 && problem && <Warnings texts={[problem]} />}
            {items.length === 0 && (
              <div className="card">
                <Empty title="No node is in sight">{problem}</Empty>
              </div>
            )}
            <div className="tiles" style={{ "--tile": "340px" } as React.CSSProperties}>
              {items.map((node) => (
                <NodeCard key={node.name} node={node} queue={queue} />
              ))}
            </div>
            <Queued jobs={unplaced(queue, items)} />
          </>
        )}
      </Loaded>
    </Page>
  );
}

function summary({ cluster, items }: Overview): string {
  if (cluster === null) return "Runs train on this machine. Start the server with `--ray` to use a cluster.";
  const where = cluster === "local" ? "Ray on this machine" : `The Ray cluster at ${cluster}`;
  const cores = items.reduce((sum, node) => sum + node.cores, 0);
  const gpus = items.flatMap(({ devices }) => devices.filter(({ backend }) => backend === "cuda")).length;
  if (items.length === 0) return where;
  return `${where}: ${counted(items.length, "node")}, ${counted(cores, "core")}, ${counted(gpus, "GPU")}`;
}

/** Returns the queued runs that no node has. A run is still queued while its worker starts on a node. */
function unplaced(queue: Job[], nodes: Node[]): Job[] {
  const placed = new Set(nodes.flatMap(({ jobs }) => jobs.map(({ id }) => id)));
  return queue.filter(({ id, status }) => status === "queued" && !placed.has(id));
}

function stateOf({ cores, devices, problem, jobs }: Node): string {
  if (jobs.length > 0) return counted(jobs.length, "run");
  if (devices.length > 0) return "Idle";
  return cores === 0 || problem ? "Takes no runs" : "Being checked…";
}

function NodeCard({ node, queue }: { node: Node; queue: Job[] }) {
  const state = (
    <Text size="xs" c="dimmed">
      {stateOf(node)}
    </Text>
  );
  const facts: [string, string][] = [
    ["Cores", `${node.cores}`],
    ["Memory", formatBytes(node.memory_bytes)],
    ...node.devices.map(({ name, description }): [string, string] => [name, description]),
  ];
  return (
    <Section title={node.name} actions={state}>
      <Facts facts={node.address ? [["Address", node.address], ...facts] : facts} />
      {node.problem && <Warnings texts={[node.problem]} />}
      {node.jobs.length > 0 && (
        <Stack gap={2} className="facts">
          {node.jobs.map(({ id, device }) => {
            const job = queue.find((each) => each.id === id);
            return (
              <Text key={id} size="sm" truncate>
                <a href={`#/runs/${id}`}>Run {id}</a> on {device}
                {job && ` · ${job.model_name}`}
              </Text>
            );
          })}
        </Stack>
      )}
    </Section>
  );
}

function Queued({ jobs }: { jobs: Job[] }) {
  const paging = usePaging(20);
  if (jobs.length === 0) return null;
  return (
    <Section title="Waiting">
      <Table className="facts" horizontalSpacing={0} verticalSpacing={4} aria-label="Waiting runs">
        <Table.Tbody>
          {paging.cut(jobs).map(({ id, model_name, waiting_for }) => (
            <Table.Tr key={id}>
              <Table.Td w="30%" pr="md">
                <Text size="sm" lineClamp={1}>
                  <a href={`#/runs/${id}`}>Run {id}</a> · {model_name}
                </Text>
              </Table.Td>
              <Table.Td c="dimmed">
                <Message text={waiting_for ?? "Waiting for its turn."} />
              </Table.Td>
            </Table.Tr>
          ))}
        </Table.Tbody>
      </Table>
      <Pager paging={paging} total={jobs.length} />
    </Section>
  );
}
