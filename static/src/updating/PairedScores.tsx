/** Shows two models' scores on the same rows, and whether each difference is more than noise. */

import { Table } from "@mantine/core";
import type { ReactNode } from "react";
import type { components } from "../api/schema";
import { formatNumber } from "../shell/format";
import { formatMetric, isShare, metricTitle } from "../training/metrics";

export const VERDICTS = {
  better: { word: "Better", link: "than", colour: "var(--accent)" },
  worse: { word: "Worse", link: "than", colour: "var(--mantine-color-error)" },
  too_close: { word: "Too close to tell", link: "from", colour: undefined },
};

/** Formats a difference with its sign. That of a share is in percentage points. */
function formatDifference(name: string, difference: number): string {
  return (difference > 0 ? "+" : "") + formatNumber(isShare(name) ? 100 * difference : difference, 3);
}

interface PairedScoresProps {
  /** Names the model that is judged, and then the other. */
  titles: [string, string];
  found: Pick<components["schemas"]["Comparison"], "metrics" | "decided_by">;
  /** Holds rows that come before the scores. */
  children?: ReactNode;
}

export function PairedScores({ titles, found: { metrics, decided_by }, children }: PairedScoresProps) {
  const heads = [...titles, "Difference", "95% interval"];
  return (
    <Table className="figures" fz="xs" verticalSpacing={4} aria-label="Scores of both">
      <Table.Thead>
        <Table.Tr>
          <Table.Th>Metric</Table.Th>
          {heads.map((head) => (
            <Table.Th key={head} ta="right">
              {head}
            </Table.Th>
          ))}
          <Table.Th pl="lg">Verdict</Table.Th>
        </Table.Tr>
      </Table.Thead>
      <Table.Tbody>
        {children}
        {Object.entries(metrics).map(([name, each]) => (
          <Table.Tr key={name} fw={decided_by.includes(name) ? 600 : undefined}>
            <Table.Td>{metricTitle(name)}</Table.Td>
            <Table.Td ta="right">{formatMetric(name, each.value)}</Table.Td>
            <Table.Td ta="right">{formatMetric(name, each.against)}</Table.Td>
            <Table.Td ta="right">
              {formatDifference(name, each.difference)}
              {isShare(name) && " points"}
            </Table.Td>
            <Table.Td ta="right">
              {each.interval?.map((end) => formatDifference(name, end)).join(" to ") ?? "–"}
            </Table.Td>
            <Table.Td pl="lg" c={VERDICTS[each.verdict].colour}>
              {VERDICTS[each.verdict].word}
            </Table.Td>
          </Table.Tr>
        ))}
      </Table.Tbody>
    </Table>
  );
}
