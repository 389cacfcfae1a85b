import "./sweeps.css";

import { Group, Progress, Stack, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { jobQuery } from "../api/queries";
import { isActive } from "../api/types";
import { Bars } from "../charts/Histogram";
import { navigate } from "../shell/address";
import { counted, formatCount, formatShare, formatTime } from "../shell/format";
import { Facts, Opened, Page, Section } from "../shell/Page";
import { Failure, Loaded } from "../shell/states";
import { bareName, describeScore, headlineOf, metricTitle } from "../training/metrics";
import { StatusBadge } from "../training/status";
import { type Brushes, passing } from "./charts/brushing";
import { ParallelPlot } from "./charts/ParallelPlot";
import { SizePlot } from "./charts/SizePlot";
import { DeleteSweep, MakeWinner, SearchAgain, SweepControls, SweepCurl } from "./controls";
import { Leaderboard } from "./Leaderboard";
import { importanceQuery, type Sweep, sweepQuery, type Trial } from "./queries";
import { describeCounts, endedCount, formatScore, plannedCount, ranking } from "./ranking";
import { formatSetting, settingTitle } from "./space";

export function SweepPage({ id }: { id: number }) {
  return (
    <Opened query={useQuery(sweepQuery(id))} what="search">
      {(loaded) => <Search {...loaded} />}
    </Opened>
  );
}

function Search({ sweep, trials }: { sweep: Sweep; trials: Trial[] }) {
  const [pointed, point] = useState<number>();
  const [brushes, setBrushes] = useState<Brushes>({});
  const ranked = ranking(trials, sweep.higher_is_better);
  const picked = passing(sweep, ranked, brushes);
  const view = { sweep, ranked, picked, pointed, point };
  const winner = ranked.find(({ checkpoint_id }) => checkpoint_id !== null);
  const facts = (
    <>
      {sweep.name !== sweep.model_name && `${sweep.name} · `}
      <a href={`#/models/${sweep.model_id}`}>{sweep.model_name}</a>, version {sweep.model_version}, on{" "}
      <a href={`#/datasets/${sweep.dataset_id}`}>{sweep.dataset_name}</a> · {formatTime(sweep.created_at)}
    </>
  );
  const actions = (
    <>
      <SweepControls sweep={sweep} />
      <SearchAgain sweep={sweep} />
      <SweepCurl sweep={sweep} />
      <DeleteSweep sweep={sweep} onDeleted={() => navigate("/searches", { replace: true })} />
    </>
  );
  const badge = <StatusBadge job={sweep} isLive label="Search status" />;
  const isFruitless = ranked.length === 0 && !isActive(sweep);
  return (
    <Page title={`Search ${sweep.id}`} badge={badge} facts={facts} actions={actions}>
      <Position sweep={sweep} trials={trials} />
      {sweep.error && <Failure title="This search failed" error={sweep.error} />}
      {isFruitless ? (
        <Leaderboard {...view} trials={trials} />
      ) : (
        <div className="beside search-results">
          <Stack gap="sm">
            <ParallelPlot {...view} brushes={brushes} onBrush={setBrushes} />
            <Leaderboard {...view} trials={trials} />
          </Stack>
          <Stack gap="sm">
            <Winner sweep={sweep} winner={winner} />
            {Object.keys(sweep.space).length > 1 && <Importance sweep={sweep} scored={ranked.length} />}
            <SizePlot {...view} />
          </Stack>
        </div>
      )}
    </Page>
  );
}

function Position({ sweep, trials }: { sweep: Sweep; trials: Trial[] }) {
  const { epochs_run, epochs_saved } = sweep;
  const [ended, planned] = [endedCount(sweep), plannedCount(sweep)];
  const counts = describeCounts(sweep);
  const partly = trials
    .filter(({ status }) => status === "running" || status === "paused")
    .reduce((sum, { epoch, epochs }) => sum + epoch / (epochs ?? 1), 0);
  return (
    <Stack gap={4}>
      <Progress
        aria-label="Search progress"
        size="sm"
        value={(100 * (ended + partly)) / (planned || 1)}
        color={isActive(sweep) ? undefined : "var(--wire)"}
      />
      <Group justify="space-between" gap={0} className="figures" fz="xs">
        <span>
          <span>
            {formatCount(ended)} of {counted(planned, "trial")}
          </span>
          {counts && `${ended > 0 ? ":" : " ·"} ${counts}`}
          {planned < sweep.trials && " · no other combination is left to try"}
        </span>
        {epochs_saved > 0 && (
          <span>
            Stopping poor trials saved {formatCount(epochs_saved)} of{" "}
            {counted(epochs_run + epochs_saved, "epoch")}
          </span>
        )}
      </Group>
    </Stack>
  );
}

function Winner({ sweep, winner }: { sweep: Sweep; winner: Trial | undefined }) {
  const title = isActive(sweep) || sweep.status === "paused" ? "Best so far" : "Winner";
  if (!winner) {
    return (
      <Section title={title}>
        <Text size="xs" c="dimmed">
          {isActive(sweep)
            ? "No trial has finished yet."
            : "The runs of all finished trials have been deleted."}
        </Text>
      </Section>
    );
  }
  const rows = sweep.metric.startsWith("val_") ? "validation" : "training";
  const link = (
    <Text size="xs" c="dimmed" className="facts">
      <a href={`#/runs/${winner.job_id}`}>Trial {winner.number}</a>
    </Text>
  );
  return (
    <Section title={title} actions={link}>
      <Text size="xs" c="dimmed" mt={-8}>
        <b className="winning-score figures">{formatScore(sweep, winner.score)}</b>{" "}
        {metricTitle(bareName(sweep.metric))} on the {rows} rows.{" "}
        {sweep.higher_is_better ? "Higher" : "Lower"} is better. <PlainScore sweep={sweep} winner={winner} />
      </Text>
      <Facts
        facts={Object.keys(sweep.space).map((path) => [
          settingTitle(path),
          formatSetting(winner.values[path]),
        ])}
      />
      <MakeWinner sweep={sweep} winner={winner} />
    </Section>
  );
}

/** Shows the winner's accuracy or the like, as a loss says little by itself. */
function PlainScore({ sweep, winner }: { sweep: Sweep; winner: Trial }) {
  const job = useQuery(jobQuery(winner.job_id as number)).data;
  if (!job?.best_metrics || headlineOf(job.best_metrics)?.name === bareName(sweep.metric)) return null;
  return `${describeScore(job.best_metrics, job.best_intervals, job.validation_rows, undefined, job.folds)}.`;
}

const FEW_TRIALS = 30;

function Importance({ sweep, scored }: { sweep: Sweep; scored: number }) {
  const query = useQuery(importanceQuery(sweep.id, scored));
  return (
    <Section title="Which settings matter">
      <Loaded query={query} what="the settings’ importance">
        {({ items, trials }) => (
          <>
            {items.length > 0 && (
              <Bars
                label="Importance by setting"
                bars={items.map(({ path, importance }) => [settingTitle(path), importance])}
                format={(share) => formatShare(Math.round(100 * share) / 100)}
              />
            )}
            <Text size="xs" c="dimmed">
              {items.length === 0
                ? "This takes five finished trials whose scores differ."
                : `How much each sets the best trials apart.${trials < FEW_TRIALS ? ` From ${trials} trials it is rough.` : ""}`}
            </Text>
          </>
        )}
      </Loaded>
    </Section>
  );
}
