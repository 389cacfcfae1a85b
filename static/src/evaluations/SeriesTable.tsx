import { Table, Text, UnstyledButton } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { formatCount, formatShare } from "../shell/format";
import { Section } from "../shell/Page";
import { Pager, usePaging } from "../shell/paging";
import { Loaded } from "../shell/states";
import { formatMetric, losesToBaseline, metricTitle } from "../training/metrics";
import { type EvaluatedHead, type SeriesScores, seriesQuery } from "./queries";
import { useView } from "./view";

const METRICS = ["mase", "smape", "mae"];
const PAGE = 8;
/** The server names no more series than this for the chart. */
const MAX_SERIES = 1000;

const isBeaten = ({ metrics, baseline }: SeriesScores) =>
  losesToBaseline("mase", metrics.mase ?? 0, baseline.mase);

/** Lists each series' scores, from the one that gains least on the baseline. Choosing one draws it. */
export function SeriesTable(subject: EvaluatedHead) {
  const { column, series: chosen, change } = useView();
  const query = useQuery(seriesQuery(subject, { column, limit: MAX_SERIES }));
  const paging = usePaging(PAGE);
  const lead = ({ metrics, baseline }: SeriesScores) => (metrics.mase ?? 0) / (baseline.mase || 1e-9);
  return (
    <Section title="By series">
      <Loaded query={query} what="the scores">
        {({ items, total }) => {
          const hasBand = items[0]?.coverage != null;
          const ranked = [...items.entries()].sort(([, a], [, b]) => lead(b) - lead(a));
          return (
            <div>
              <Table className="listing by-class" fz="xs" verticalSpacing={4} aria-label="Scores by series">
                <Table.Thead>
                  <Table.Tr>
                    <Table.Th w="25%">Series</Table.Th>
                    {[
                      "Origins",
                      ...METRICS.map(metricTitle),
                      "Baseline’s MASE",
                      hasBand && "In the band",
                    ].map(
                      (title) =>
                        title && (
                          <Table.Th key={title} className="number">
                            {title}
                          </Table.Th>
                        ),
                    )}
                  </Table.Tr>
                </Table.Thead>
                <Table.Tbody>
                  {paging.cut(ranked).map(([place, scores]) => {
                    const name = Object.values(scores.series).join(", ") || "All rows";
                    return (
                      <Table.Tr key={place}>
                        <Table.Td w="25%">
                          <UnstyledButton
                            title={name}
                            aria-pressed={place === chosen}
                            onClick={() => change({ series: String(place) })}
                          >
                            {name}
                          </UnstyledButton>
                        </Table.Td>
                        <Table.Td className="number">{formatCount(scores.origins)}</Table.Td>
                        {METRICS.map((metric) => (
                          <Table.Td key={metric} className="number">
                            {formatMetric(metric, scores.metrics[metric] ?? 0)}
                          </Table.Td>
                        ))}
                        <Table.Td className="number" c={isBeaten(scores) ? "var(--warning)" : "dimmed"}>
                          {formatMetric("mase", scores.baseline.mase ?? 0)}
                          {isBeaten(scores) && " is better"}
                        </Table.Td>
                        {hasBand && (
                          <Table.Td className="number">{formatShare(scores.coverage ?? 0)}</Table.Td>
                        )}
                      </Table.Tr>
                    );
                  })}
                </Table.Tbody>
              </Table>
              <Pager paging={paging} total={items.length} />
              <Text size="xs" c="dimmed" mt={4}>
                {total > 1 &&
                  `The baseline does better on ${formatCount(items.filter(isBeaten).length)} of ${
                    total > items.length ? "the first " : ""
                  }${formatCount(items.length)} series. The weakest come first. `}
                A score covers every step ahead from every origin.
              </Text>
            </div>
          );
        }}
      </Loaded>
    </Section>
  );
}
