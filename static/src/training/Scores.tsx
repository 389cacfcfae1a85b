import { Table, Text } from "@mantine/core";
import type { Job } from "../api/types";
import { Message } from "../shell/Message";
import {
  describeSource,
  formatInterval,
  formatMetric,
  keyOf,
  losesToBaseline,
  metricNames,
  metricTitle,
  sourceOf,
} from "./metrics";
import { useStrongBaseline } from "./StrongBaseline";

/**
 * Shows the best checkpoint's metrics beside what a naive guess scores, which shows whether the model learnt
 * anything.
 */
export function Scores({ job }: { job: Job }) {
  const { best_metrics: metrics, best_intervals: intervals, baseline } = job;
  const source = sourceOf(metrics);
  const isOutOfFold = source === "validation" && job.folds !== null;
  const strong = useStrongBaseline(job);
  const rival = strong?.status === "ready" ? strong : undefined;
  const hasIntervals = Object.keys(intervals).length > 0;
  return (
    <div>
      <Table className="figures" fz="xs" horizontalSpacing={0} verticalSpacing={3} aria-label="Scores">
        <Table.Thead>
          <Table.Tr>
            <Table.Th>Metric</Table.Th>
            <Table.Th ta="right">
              {isOutOfFold ? "Out-of-fold" : source === "validation" ? "Validation" : "Training"}
            </Table.Th>
            {rival && (
              <Table.Th ta="right" pl="xs">
                Strong
              </Table.Th>
            )}
            {baseline && (
              <Table.Th ta="right" pl="xs">
                {rival ? "Naive" : "Baseline"}
              </Table.Th>
            )}
          </Table.Tr>
        </Table.Thead>
        <Table.Tbody>
          {metricNames([metrics]).map((name) => {
            const key = keyOf(name, source);
            const [value, interval, naive] = [metrics[key] as number, intervals[key], baseline?.metrics[key]];
            const isBeaten = losesToBaseline(name, value, naive, metricNames([metrics]));
            return (
              <Table.Tr key={name}>
                <Table.Td>{metricTitle(name)}</Table.Td>
                <Table.Td ta="right" fw={600} c={isBeaten ? "var(--warning)" : undefined}>
                  {formatMetric(name, value)}
                  {interval && (
                    <Text inherit fw={400} c="dimmed">
                      {formatInterval(name, interval)}
                    </Text>
                  )}
                  {isBeaten && (
                    <Text inherit fw={400}>
                      worse than {rival ? "naive" : "the baseline"}
                    </Text>
                  )}
                </Table.Td>
                {rival && (
                  <Table.Td ta="right" pl="xs">
                    {rival.metrics?.[key] === undefined ? "–" : formatMetric(name, rival.metrics[key])}
                  </Table.Td>
                )}
                {baseline && (
                  <Table.Td pl="xs" ta="right" c="dimmed">
                    {naive === undefined ? "–" : formatMetric(name, naive)}
                  </Table.Td>
                )}
              </Table.Tr>
            );
          })}
        </Table.Tbody>
      </Table>
      <Text size="xs" c="dimmed" mt={4}>
        Epoch {metrics.epoch}, on {describeSource(metrics, job.validation_rows, job.folds)}
        {source === "validation" && job.best_by === null && ": too few to tell epochs apart"}.{" "}
        {isOutOfFold &&
          (job.data.time
            ? "Each period is predicted by the member that learnt up to it. If the target drifts, the ensemble lags more. "
            : "Each row is predicted by the one member that never saw it, so the ensemble is usually a little better. ")}
        {hasIntervals && "Under each score is its 95% interval. "}
        {rival && `The strong baseline is ${rival.name}, on the same columns and split. `}
        {baseline && (
          <>
            The {rival && "naive "}baseline always answers <Message text={baseline.name} />.
          </>
        )}
      </Text>
    </div>
  );
}
