import { Center, Loader } from "@mantine/core";
import { isActive, type Job, type Metrics } from "../api/types";
import { Chart, type Sample } from "./Chart";
import type { Progress } from "./events";

/** Besides the loss, the first of these that the run reports gets a chart. */
const SCORES = new Map([
  ["accuracy", "Accuracy"],
  ["r2", "R²"],
]);

/** The axis widens in steps, so that the start of a long run is not a sliver. */
const SPANS = [1, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000];

export function scoreOf(metrics: Metrics): [name: string, title: string] | undefined {
  return [...SCORES].find(([name]) => name in metrics || `val_${name}` in metrics);
}

function samplesOf(rows: Metrics[], name: string): Sample[] {
  return rows.map((row) => [row.epoch ?? 0, row[name] ?? null, row[`val_${name}`] ?? null]);
}

export function Curves({ job, rows, trail }: { job: Job; rows: Metrics[]; trail: Progress[] }) {
  // The mean loss of the epoch under way leads the curve. Only the first epoch has no earlier point to lead from.
  const underWay = trail
    .map(({ step, loss }): Sample => [step / job.steps_per_epoch, loss, null])
    .filter(([epoch]) => epoch > rows.length);
  const lead = rows.length === 0 ? underWay : underWay.slice(-1);
  if (rows.length === 0 && lead.length === 0) {
    return (
      isActive(job) && (
        <Center className="card chart-area">
          <Loader type="dots" aria-label="Waiting for the first steps" />
        </Center>
      )
    );
  }
  const epochs = Math.min(job.epochs, SPANS.find((span) => span > rows.length) ?? job.epochs);
  const score = scoreOf(rows[0] ?? {});
  return (
    <>
      <Chart title="Loss" metric="loss" epochs={epochs} samples={[...samplesOf(rows, "loss"), ...lead]} />
      {score && (
        <Chart title={score[1]} metric={score[0]} epochs={epochs} samples={samplesOf(rows, score[0])} />
      )}
    </>
  );
}
