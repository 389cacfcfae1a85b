import { Table, Text } from "@mantine/core";
import type { Job, Metrics } from "../api/types";
import { Message } from "../shell/Message";
import { formatMetric, losesToBaseline, metricNames, metricTitle, scoreIn } from "./metrics";

interface ScoresProps {
  heading: string;
  metrics: Metrics;
  baseline: Job["baseline"] | undefined;
}

/** Each metric beside what a naive guess scores, which shows whether the model learnt anything. */
export function Scores({ heading, metrics, baseline }: ScoresProps) {
  return (
    <div>
      <Table className="figures" fz="xs" horizontalSpacing={0} verticalSpacing={3} aria-label="Scores">
        <Table.Thead>
          <Table.Tr>
            <Table.Th>Metric</Table.Th>
            <Table.Th ta="right">{heading}</Table.Th>
            {baseline && <Table.Th ta="right">Baseline</Table.Th>}
          </Table.Tr>
        </Table.Thead>
        <Table.Tbody>
          {metricNames([metrics]).map((name) => {
            const value = scoreIn(metrics, name) as number;
            const naive = scoreIn(baseline?.metrics, name);
            const isBeaten = losesToBaseline(name, value, naive);
            return (
              <Table.Tr key={name}>
                <Table.Td>{metricTitle(name)}</Table.Td>
                <Table.Td ta="right" fw={600} c={isBeaten ? "var(--warning)" : undefined}>
                  {isBeaten && (
                    <Text span inherit fw={400}>
                      worse than the baseline:{" "}
                    </Text>
                  )}
                  {formatMetric(name, value)}
                </Table.Td>
                {baseline && (
                  <Table.Td ta="right" c="dimmed">
                    {naive === undefined ? "–" : formatMetric(name, naive)}
                  </Table.Td>
                )}
              </Table.Tr>
            );
          })}
        </Table.Tbody>
      </Table>
      {baseline && (
        <Text size="xs" c="dimmed" mt={4}>
          The baseline always answers <Message text={baseline.name} />.
        </Text>
      )}
    </div>
  );
}
