import "./runs.css";

import { Button, Stack, Table, Text } from "@mantine/core";
import { useQueries } from "@tanstack/react-query";
import type { ReactNode } from "react";
import {
  followedJobQuery,
  metricsQuery,
  stepsQuery,
  TRAINING_POLL_MS,
  trainedModelQuery,
} from "../api/queries";
import { isActive, type Job } from "../api/types";
import { Chart, MAX_LINES } from "../charts/Chart";
import { changedLayers } from "../document/differences";
import type { Graph } from "../document/graph";
import { Diagram } from "../editor/canvas/Diagram";
import { DeadEnd, Opening } from "../shell/Frame";
import { formatCount, formatList, formatNumber } from "../shell/format";
import { Page, PageTabs, Section } from "../shell/Page";
import { Empty, Loaded } from "../shell/states";
import { epochLine, useLogScale } from "../training/Curves";
import {
  formatMetric,
  formatWithInterval,
  keyOf,
  metricNames,
  metricTitle,
  type ScoreSplit,
  sourceOf,
} from "../training/metrics";
import { type Difference, differences, graphDifferences } from "./differences";
import { settingsShown } from "./RunPage";

/** More differences than this are taken in faster from the diagrams. */
const FEW_DIFFERENCES = 6;

export function ComparePage({ ids, tab }: { ids: string; tab?: string }) {
  const numbers = [...new Set(ids.split(",").map(Number))].slice(0, MAX_LINES);
  const queries = useQueries({ queries: numbers.map(followedJobQuery) });
  const jobs = queries.flatMap(({ data }) => data ?? []);
  const failed = queries.find(({ data, error }) => error && !data);
  if (failed?.error) {
    return (
      <DeadEnd title="These runs cannot be compared" retry={failed.refetch}>
        {failed.error.message}
      </DeadEnd>
    );
  }
  if (jobs.length < numbers.length) return <Opening />;
  const tabs = [
    { key: "curves", label: "Curves and settings", view: <Overview jobs={jobs} /> },
    { key: "network", label: "Networks", view: <Networks jobs={jobs} /> },
  ];
  const back = (
    <Button component="a" variant="default" href={`#/runs?${numbers.map((id) => `pick=${id}`).join("&")}`}>
      Choose other runs
    </Button>
  );
  return (
    <Page title={`Runs ${formatList(numbers.map(String), MAX_LINES)}`} actions={back}>
      <PageTabs base={`/compare/${ids}`} tab={tab} tabs={tabs} />
    </Page>
  );
}

/** Returns a line for each metric on one kind of rows. A run that has no such figure leaves its cell empty. */
function scoresOn(source: ScoreSplit, jobs: Job[]): Difference[] {
  return metricNames(jobs.map((job) => job.best_metrics)).map((name) => ({
    path: `${metricTitle(name)}, ${source}`,
    values: jobs.map(({ best_metrics, best_intervals }) => {
      const key = keyOf(name, source);
      const value = best_metrics[key];
      return value === undefined
        ? undefined
        : formatWithInterval({ name, value, interval: best_intervals[key] });
    }),
  }));
}

function Overview({ jobs }: { jobs: Job[] }) {
  const counts = jobs.map(({ validation_rows }) =>
    validation_rows ? formatCount(validation_rows) : undefined,
  );
  const scores = [
    { path: "Validation rows", values: counts },
    ...scoresOn("validation", jobs),
    ...scoresOn("training", jobs),
  ].filter(({ values }) => values.some(Boolean));
  return (
    <Overlay jobs={jobs}>
      <div className={jobs.length <= 3 ? "halves" : "stacked"}>
        <Sides title="Settings that differ" jobs={jobs} rows={differences(jobs.map(settingsShown))}>
          These runs have the same settings.
        </Sides>
        <Sides title="At the best checkpoint" jobs={jobs} rows={scores}>
          No epoch has finished yet.
        </Sides>
      </div>
    </Overlay>
  );
}

/** Overlays the runs' curves. The two main charts lead, and `children` stand between them and the rest. */
function Overlay({ jobs, children }: { jobs: Job[]; children: ReactNode }) {
  const { isLogarithmic, control } = useLogScale();
  const histories = useQueries({
    queries: jobs.map((job) => ({
      ...metricsQuery(job.id),
      refetchInterval: isActive(job) && TRAINING_POLL_MS,
    })),
  }).map(({ data }) => data ?? []);
  const steps = useQueries({ queries: jobs.map((job) => stepsQuery(job.id, isActive(job))) });
  const style = (color: number) => ({ label: `run ${jobs[color]?.id}`, color });
  const linesOf = (name: string) => histories.flatMap((rows, index) => epochLine(rows, name, style(index)));
  const latest = histories.flatMap((rows) => rows.slice(-1));
  // Training's curves are drawn only if some run has no others.
  const sources = (["validation", "training"] as const).filter((each) => latest.map(sourceOf).includes(each));
  const charts = sources.flatMap((source) =>
    metricNames(latest)
      .filter((name) => latest.some((row) => keyOf(name, source) in row))
      .map((name) => (
        <Chart
          key={keyOf(name, source)}
          title={`${metricTitle(name)}, ${source}`}
          unit="epoch"
          format={(value) => formatMetric(name, value)}
          isLogarithmic={isLogarithmic && name.endsWith("loss")}
          lines={linesOf(keyOf(name, source))}
        />
      )),
  );
  const byStep = steps.flatMap(({ data }, index) =>
    data?.total ? { ...style(index), x: data.step, y: data.loss } : [],
  );
  return (
    <Stack gap="sm">
      <div className="charts">{charts.slice(0, 2)}</div>
      {children}
      <div className="charts">
        {byStep.length > 0 && (
          <Chart
            title="Loss by step, training"
            unit="step"
            format={formatNumber}
            isLogarithmic={isLogarithmic}
            lines={byStep}
          />
        )}
        {charts.slice(2)}
      </div>
      {control}
    </Stack>
  );
}

function Networks({ jobs }: { jobs: Job[] }) {
  const queries = useQueries({ queries: jobs.map(trainedModelQuery) });
  const pending = queries.find(({ data }) => !data);
  if (pending)
    return (
      <Loaded query={pending} what="the networks">
        {() => null}
      </Loaded>
    );
  const graphs = queries.map(({ data }) => data?.graph as Graph);
  const found = graphDifferences(graphs);
  if (found.length === 0) {
    return (
      <div className="card">
        <Empty title="The networks are the same">Only the settings can tell these runs apart.</Empty>
      </div>
    );
  }
  const table = <Sides title="Layers that differ" jobs={jobs} rows={found} />;
  return (
    <Stack gap="sm">
      {found.length <= FEW_DIFFERENCES && table}
      <div className="halves">
        {graphs.map((graph, index) => (
          <Section key={jobs[index]?.id} title={`Run ${jobs[index]?.id}`}>
            <div className="drawing">
              <Diagram
                graph={graph}
                changed={new Set(graphs.flatMap((other) => [...changedLayers(graph, other)]))}
              />
            </div>
          </Section>
        ))}
      </div>
      {found.length > FEW_DIFFERENCES && table}
    </Stack>
  );
}

interface SidesProps {
  title: string;
  jobs: Job[];
  rows: Difference[];
  /** Is shown where there are no rows. */
  children?: ReactNode;
}

function Sides({ title, jobs, rows, children }: SidesProps) {
  return (
    <Section title={title}>
      {rows.length === 0 ? (
        <Text size="xs" c="dimmed">
          {children}
        </Text>
      ) : (
        <Table
          className="sides figures facts"
          fz="xs"
          horizontalSpacing={0}
          verticalSpacing={3}
          layout="fixed"
        >
          <Table.Thead>
            <Table.Tr>
              <Table.Td />
              {jobs.map(({ id }) => (
                <Table.Th key={id}>
                  <a href={`#/runs/${id}`}>Run {id}</a>
                </Table.Th>
              ))}
            </Table.Tr>
          </Table.Thead>
          <Table.Tbody>
            {rows.map(({ path, values }) => (
              <Table.Tr key={path}>
                <Table.Th scope="row">{path}</Table.Th>
                {jobs.map(({ id }, index) => (
                  <Table.Td key={id}>{values[index] ?? "–"}</Table.Td>
                ))}
              </Table.Tr>
            ))}
          </Table.Tbody>
        </Table>
      )}
    </Section>
  );
}
