import { Table, UnstyledButton } from "@mantine/core";
import { IconArrowDown, IconArrowUp } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { formatCount, formatShare } from "../shell/format";
import { Section } from "../shell/Page";
import { Pager, usePaging } from "../shell/paging";
import { Loaded } from "../shell/states";
import { taskView } from "../tasks/registry";
import { metricTitle } from "../training/metrics";
import { type ClassScores, classesQuery, type EvaluatedHead } from "./queries";
import { type Conditions, useView } from "./view";

type Key = Exclude<keyof ClassScores, "label">;

const COUNTS: Key[] = ["actual", "predicted", "missed", "false"];
/** A click on one of these counts lists the rows that meet its condition. */
const MISTAKES: Partial<Record<Key, keyof Conditions>> = { missed: "not_predicted", false: "not_actual" };
const PAGE = 12;

export function ClassTable({ keys: asked, ...subject }: EvaluatedHead & { keys?: Key[] }) {
  const { task, colours } = subject.head;
  const { threshold, choose, isChosen } = useView();
  const query = useQuery(classesQuery(subject, { threshold }));
  const paging = usePaging(PAGE);
  const [chosenOrder, setOrder] = useState<[Key, sign: number]>();
  // Of more classes than a page holds, the weakest come first.
  const [sortKey, sign] =
    chosenOrder ?? ((query.data?.total ?? 0) > PAGE ? ["f1" as const, 1] : [undefined, 1]);
  const keys: Key[] = asked ?? ["actual", "predicted", "precision", "recall", colours ? "iou" : "f1"];
  const noun = taskView(task).chooses ?? "class";
  const Arrow = sign > 0 ? IconArrowUp : IconArrowDown;
  function sortBy(key: Key) {
    setOrder([key, key === sortKey ? -sign : 1]);
    paging.setPage(1);
  }
  return (
    <Section title={`By ${noun}`}>
      <Loaded query={query} what="the scores">
        {({ items, total }) => (
          <div>
            <Table className="listing by-class" fz="xs" verticalSpacing={4} aria-label={`Scores by ${noun}`}>
              <Table.Thead>
                <Table.Tr>
                  <Table.Th>{metricTitle(noun)}</Table.Th>
                  {keys.map((key) => (
                    <Table.Th
                      key={key}
                      className="number"
                      aria-sort={key === sortKey ? (sign > 0 ? "ascending" : "descending") : undefined}
                    >
                      <UnstyledButton onClick={() => sortBy(key)}>
                        {key === sortKey && <Arrow size={12} />}
                        {metricTitle(key)}
                      </UnstyledButton>
                    </Table.Th>
                  ))}
                </Table.Tr>
              </Table.Thead>
              <Table.Tbody>
                {paging
                  .cut(
                    sortKey
                      ? items.toSorted((a, b) => sign * ((a[sortKey] ?? 0) - (b[sortKey] ?? 0)))
                      : items,
                  )
                  .map((scores) => (
                    <Table.Tr key={scores.label}>
                      <Table.Td>
                        <UnstyledButton
                          title={scores.label}
                          aria-pressed={isChosen({ actual: scores.label })}
                          onClick={() =>
                            choose(
                              { actual: scores.label },
                              subject.head.positive ? {} : { label: scores.label },
                            )
                          }
                        >
                          {colours && (
                            <i className="swatch" style={{ background: colours[items.indexOf(scores)] }} />
                          )}
                          {scores.label}
                        </UnstyledButton>
                      </Table.Td>
                      {keys.map((key) => (
                        <Table.Td key={key} className="number">
                          <Figure scores={scores} name={key} />
                        </Table.Td>
                      ))}
                    </Table.Tr>
                  ))}
              </Table.Tbody>
            </Table>
            <Pager paging={paging} total={total} />
          </div>
        )}
      </Loaded>
    </Section>
  );
}

function Figure({ scores, name }: { scores: ClassScores; name: Key }) {
  const { choose, isChosen } = useView();
  const [value, condition] = [scores[name], MISTAKES[name]];
  if (value == null) return "–";
  const text = COUNTS.includes(name)
    ? formatCount(value)
    : name.startsWith("ap")
      ? value.toFixed(3)
      : formatShare(value);
  if (!condition || value === 0) return text;
  const chosen = { [condition]: scores.label };
  return (
    <UnstyledButton
      ta="right"
      c="var(--accent)"
      aria-label={`${text} ${name} ${scores.label}`}
      aria-pressed={isChosen(chosen)}
      onClick={() => choose(chosen)}
    >
      {text}
    </UnstyledButton>
  );
}
