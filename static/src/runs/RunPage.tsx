import "./runs.css";

import { Stack, Table, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { Fragment } from "react";
import { jobQuery, logQuery, trainedModelQuery } from "../api/queries";
import { isActive, type Job } from "../api/types";
import { RunCheckpoints } from "../checkpoints/CheckpointCard";
import { PredictUnlabelledOfRun } from "../checkpoints/PredictUnlabelled";
import type { Graph } from "../document/graph";
import { Diagram } from "../editor/canvas/Diagram";
import { SeeErrors } from "../evaluations/actions";
import { navigate } from "../shell/address";
import { formatCount, formatList, formatNumber, formatShare, formatTime, titleOf } from "../shell/format";
import { Message } from "../shell/Message";
import { Facts, Opened, Page, PageTabs, Section } from "../shell/Page";
import { Pager, usePaging } from "../shell/paging";
import { Empty, Loaded } from "../shell/states";
import { TrialOf } from "../sweeps/links";
import { taskView } from "../tasks/registry";
import { AllCurves } from "../training/Curves";
import { useLive } from "../training/events";
import { type Health, useHealth } from "../training/health";
import { DeleteRun, RunAgain, RunControls, RunCurl } from "../training/RunControls";
import { Scores } from "../training/Scores";
import { StrongBaseline } from "../training/StrongBaseline";
import { requestOf } from "../training/setup";
import { Position, RunProblems, StatusBadge } from "../training/status";
import { CompareRetrained } from "../updating/Compare";
import { flatten } from "./differences";
import { LayerTimes } from "./LayerTimes";

export function RunPage({ id, tab }: { id: number; tab?: string }) {
  return (
    <Opened query={useQuery(jobQuery(id))} what="run">
      {(job) => <Run job={job} tab={tab} />}
    </Opened>
  );
}

function Run({ job, tab }: { job: Job; tab?: string }) {
  const { stored, rows, progress } = useLive(job);
  const { RunSection } = taskView(job.data.task);
  const curves = (
    <div className="beside">
      <Stack gap="sm">
        <RunProblems job={job} />
        <Loaded query={stored} what="the curves">
          {() => <AllCurves job={job} rows={rows} />}
        </Loaded>
      </Stack>
      <Stack gap="sm">
        <CompareRetrained job={job} />
        <PredictUnlabelledOfRun job={job} />
        {"loss" in job.best_metrics && (
          <Section title={`At the ${job.best_by === null ? "last" : "best"} checkpoint`}>
            <StrongBaseline job={job} />
            <Scores job={job} />
          </Section>
        )}
        {RunSection && <RunSection job={job} />}
        <RunCheckpoints job={job} />
      </Stack>
    </div>
  );
  const facts = (
    <>
      <TrialOf job={job} />
      <a href={`#/models/${job.model_id}/runs/${job.id}`}>{job.model_name}</a>, version {job.model_version},
      on <a href={`#/datasets/${job.data.dataset_id}`}>{job.dataset_name}</a> · {formatTime(job.created_at)}
      {job.nodes.length > 0 && (
        <>
          {" "}
          · running on <a href="#/nodes">{formatList(job.nodes)}</a>
        </>
      )}
    </>
  );
  const actions = (
    <>
      <RunControls job={job} />
      <RunAgain job={job} />
      <RunCurl job={job} />
      <DeleteRun
        job={job}
        onDeleted={() =>
          navigate(job.sweep_id === null ? "/runs" : `/searches/${job.sweep_id}`, { replace: true })
        }
      />
      <SeeErrors job={job} />
    </>
  );
  const tabs = [
    { key: "curves", label: "Curves", view: curves },
    { key: "health", label: "Health", view: <LayerHealth job={job} /> },
    { key: "time", label: "Time", view: <LayerTimes job={job} /> },
    { key: "settings", label: "Settings", view: <Settings job={job} /> },
    { key: "log", label: "Log", view: <Log job={job} /> },
  ];
  return (
    <Page title={`Run ${job.id}`} badge={<StatusBadge job={job} isLive />} facts={facts} actions={actions}>
      <Position job={job} progress={progress} />
      <PageTabs base={`/runs/${job.id}`} tab={tab} tabs={tabs} />
    </Page>
  );
}

const MEASURES = [
  { key: "mean", title: "Mean", about: "The mean of the layer’s outputs" },
  { key: "spread", title: "Spread", about: "Their standard deviation" },
  { key: "dead_share", title: "Dead", about: "The share of units that never vary" },
  { key: "gradient_norm", title: "Gradient", about: "The norm of the gradient of its weights" },
  {
    key: "update_ratio",
    title: "Update",
    about: "A step’s size over that of the weights; near 0.001 is usual",
  },
] as const;

function LayerHealth({ job }: { job: Job }) {
  const health = useHealth(job.id);
  const model = useQuery(trainedModelQuery(job));
  return (
    <Stack gap="sm">
      <RunProblems job={job} />
      <div className="halves">
        <div className="card drawing">
          <Loaded query={model} what="the network">
            {({ graph }) => <Diagram graph={graph as Graph} health={health} />}
          </Loaded>
        </div>
        {health?.step == null ? (
          <div className="card">
            {isActive(job) ? (
              <Empty title="No sample yet">Each layer is measured now and then while the run trains.</Empty>
            ) : (
              <Empty title="No layer was measured">
                A short run is measured only while someone watches it. Run it again from this page.
              </Empty>
            )}
          </div>
        ) : (
          <Section title={`At step ${formatCount(health.step)}`}>
            {health.findings.length === 0 && !job.error && (
              <Text size="sm">Nothing looks wrong in these layers.</Text>
            )}
            <Measures health={health} />
          </Section>
        )}
      </div>
    </Stack>
  );
}

function Measures({ health }: { health: Health }) {
  const troubled = new Set(health.findings.map(({ layer }) => layer));
  return (
    <Table className="figures" fz="xs" horizontalSpacing={0} verticalSpacing={3} aria-label="Health by layer">
      <Table.Thead>
        <Table.Tr>
          <Table.Th>Layer</Table.Th>
          {MEASURES.map(({ key, title, about }) => (
            <Table.Th key={key} ta="right" title={about}>
              {title}
            </Table.Th>
          ))}
        </Table.Tr>
      </Table.Thead>
      <Table.Tbody>
        {health.layers.map((layer) => (
          <Table.Tr key={layer.path} c={troubled.has(layer.path) ? "var(--warning)" : undefined}>
            <Table.Td fw={500}>{layer.path}</Table.Td>
            {MEASURES.map(({ key }) => (
              <Table.Td key={key} ta="right">
                {layer[key] !== null &&
                  (key === "dead_share" ? formatShare(layer[key]) : formatNumber(layer[key], 3))}
              </Table.Td>
            ))}
          </Table.Tr>
        ))}
      </Table.Tbody>
    </Table>
  );
}

/** Returns the job's request, with names beside its ids. */
export function settingsShown(job: Job): Record<string, unknown> {
  const { model_id, data, ...settings } = requestOf(job);
  const { dataset_id, ...rest } = data;
  const dataset = `${job.dataset_name} (${dataset_id})`;
  return { model: `${job.model_name} (${model_id})`, ...settings, data: { dataset, ...rest } };
}

function Settings({ job }: { job: Job }) {
  const settings = Object.entries({ ...settingsShown(job), weights_taken_over: job.init_report });
  const isGroup = ([, value]: [string, unknown]) => typeof value === "object" && !Array.isArray(value);
  const general = Object.fromEntries(settings.filter((entry) => !isGroup(entry)));
  const groups = [["general", { ...general, backend: job.backend }] as const, ...settings.filter(isGroup)];
  return (
    <div className="setting-groups">
      {groups.map(([name, group]) => {
        const facts = flatten(group);
        return (
          facts.length > 0 && (
            <Section key={name} title={titleOf(name)}>
              <Facts facts={facts} />
            </Section>
          )
        );
      })}
    </div>
  );
}

function Log({ job }: { job: Job }) {
  const query = useQuery(logQuery(job.id, isActive(job)));
  const paging = usePaging(200);
  return (
    <div className="card">
      <Loaded query={query} what="the log">
        {(lines) =>
          lines.length === 0 ? (
            <Empty title="Nothing is logged yet">Lines appear here once a worker takes the run.</Empty>
          ) : (
            <>
              <div className="log figures" role="log" aria-label="Log, newest first">
                {paging.cut([...lines.entries()].reverse()).map(([number, { time, level, message }]) => (
                  <Fragment key={number}>
                    <time dateTime={time} title={formatTime(time)}>
                      {new Date(time).toLocaleTimeString()}
                    </time>
                    <span data-tone={level}>
                      <Message text={message} />
                    </span>
                  </Fragment>
                ))}
              </div>
              <Pager paging={paging} total={lines.length} />
            </>
          )
        }
      </Loaded>
    </div>
  );
}
