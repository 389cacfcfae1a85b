import { ActionIcon, Anchor, Checkbox, Group, Table, Text, Tooltip } from "@mantine/core";
import { IconSquareRoundedPlus } from "@tabler/icons-react";
import { useEffect, useRef, useState } from "react";
import { isActive } from "../api/types";
import { counted, formatCompact, formatCount } from "../shell/format";
import { Message } from "../shell/Message";
import { Pager, usePaging } from "../shell/paging";
import { type SortedColumn, useSorting } from "../shell/sorting";
import { Empty } from "../shell/states";
import { useMakeModel } from "./controls";
import type { Trial } from "./queries";
import { describeOutcome, formatScore, leaderboardOrder, scoreTitle, statusTitle } from "./ranking";
import { formatSetting, settingTitle } from "./space";
import { colourOf, type SweepView } from "./view";

function settingColumn(path: string, isNumber: boolean): SortedColumn<Trial> {
  return {
    key: path,
    title: settingTitle(path),
    className: isNumber ? "number" : undefined,
    value: ({ values }) => (isNumber ? Number(values[path]) : formatSetting(values[path])),
    show: ({ values }) => formatSetting(values[path]),
  };
}

function columnsOf({ sweep, ranked }: SweepView, order: Trial[]): SortedColumn<Trial>[] {
  const places = new Map(order.map(({ number }, place) => [number, place]));
  const ranks = new Map(ranked.map(({ number }, rank) => [number, rank]));
  const finalScore = ({ number, score }: Trial) => (ranks.has(number) ? (score ?? undefined) : undefined);
  return [
    {
      key: "rank",
      title: "Rank",
      value: ({ number }) => places.get(number),
      show({ number }) {
        const rank = ranks.get(number);
        return (
          rank !== undefined && (
            <>
              <i className="swatch" style={{ background: colourOf(rank, ranked.length) }} />
              {rank + 1}
            </>
          )
        );
      },
    },
    {
      key: "trial",
      title: "Trial",
      className: "lead",
      value: ({ number }) => number,
      show: ({ number, job_id }) =>
        job_id === null ? `Trial ${number}` : <a href={`#/runs/${job_id}`}>Trial {number}</a>,
    },
    {
      key: "score",
      title: scoreTitle(sweep),
      className: "number lead",
      value: finalScore,
      show: (trial) =>
        ranks.has(trial.number) ? (
          formatScore(sweep, trial.score)
        ) : (
          <span className="quiet">{trial.status !== "failed" && formatScore(sweep, trial.score)}</span>
        ),
    },
    ...Object.entries(sweep.space).map(([path, dimension]) =>
      settingColumn(path, !Array.isArray(dimension) || dimension.every((one) => typeof one === "number")),
    ),
    {
      key: "size",
      title: "Parameters",
      className: "number",
      value: ({ parameter_count }) => parameter_count ?? undefined,
      show: ({ parameter_count }) => parameter_count !== null && formatCompact(parameter_count),
    },
    {
      key: "status",
      title: "Outcome",
      value: ({ status }) => statusTitle(status),
      show: (trial) => <span data-status={trial.status}>{describeOutcome(trial)}</span>,
    },
  ];
}

/** Brings the row of a trial that is pointed at in a plot into view. The page stays put, or the plot would move. */
function useReveal(pointed: number | undefined) {
  const ref = useRef<HTMLDivElement>(null);
  useEffect(() => {
    const list = ref.current;
    const row = list?.querySelector<HTMLElement>("[data-pointed]");
    if (pointed === undefined || !list || !row || list.matches(":hover") || row.matches(":focus-within"))
      return;
    const top = row.offsetTop - list.scrollTop;
    const head = list.querySelector("thead")?.offsetHeight ?? 0;
    if (top < head || top + row.offsetHeight > list.clientHeight)
      list.scrollTop = row.offsetTop - list.clientHeight / 2;
  }, [pointed]);
  return ref;
}

export function Leaderboard({ trials, ...view }: SweepView & { trials: Trial[] }) {
  const { sweep, ranked, picked, pointed, point } = view;
  const [explainsStops, setExplainsStops] = useState(false);
  const making = useMakeModel(sweep);
  const list = useReveal(pointed);
  const paging = usePaging(100);
  const order = leaderboardOrder(trials, ranked);
  const columns = columnsOf(view, order);
  const [sorted, heads] = useSorting(
    order.filter(({ number }) => picked?.has(number) ?? true),
    columns,
    "rank",
  );
  return (
    <section className="card leaderboard" aria-label="Leaderboard">
      <Group gap="sm" p="sm" pb={2}>
        <Text component="h2" size="sm" fw={600}>
          Leaderboard
        </Text>
        <Text size="xs" c="dimmed" flex={1} role="status">
          {picked && `${formatCount(picked.size)} of ${counted(ranked.length, "trial")} in the picked ranges`}
        </Text>
        {!!sweep.counts.stopped && (
          <Checkbox
            label="Say why trials were stopped"
            checked={explainsStops}
            onChange={() => setExplainsStops(!explainsStops)}
          />
        )}
        {sweep.job_ids.length > 1 && (
          <Anchor size="xs" href={`#/runs?sweep=${sweep.id}`}>
            Compare their runs
          </Anchor>
        )}
      </Group>
      {trials.length === 0 ? (
        <Empty title="No trial yet">
          {isActive(sweep) ? "The first is being prepared." : "Resume the search to start the first."}
        </Empty>
      ) : (
        <div ref={list} className="scrolls">
          <Table
            className="listing"
            aria-label="Trials"
            stickyHeader
            horizontalSpacing={8}
            verticalSpacing={5}
          >
            <Table.Thead>
              <Table.Tr>{heads}</Table.Tr>
            </Table.Thead>
            {paging.cut(sorted).map((trial) => (
              <Table.Tbody
                key={trial.number}
                data-pointed={trial.number === pointed || undefined}
                onPointerEnter={() => point(trial.number)}
                onPointerLeave={() => point(undefined)}
                onFocus={() => point(trial.number)}
                onBlur={() => point(undefined)}
              >
                <Table.Tr>
                  {columns.map(({ key, className, show }) => (
                    <Table.Td key={key} className={className}>
                      {show?.(trial)}
                    </Table.Td>
                  ))}
                  <Table.Td className="tools">
                    {trial.checkpoint_id !== null && ranked.some(({ number }) => number === trial.number) && (
                      <Tooltip label="Make this trial a model">
                        <ActionIcon
                          size="sm"
                          display="flex"
                          aria-label={`Make trial ${trial.number} a model`}
                          disabled={making.isPending}
                          onClick={() => making.mutate(trial)}
                        >
                          <IconSquareRoundedPlus size={15} />
                        </ActionIcon>
                      </Tooltip>
                    )}
                  </Table.Td>
                </Table.Tr>
                {trial.reason && (explainsStops || trial.status !== "stopped") && (
                  <Table.Tr className="reason">
                    <Table.Td />
                    <Table.Td className="quiet" colSpan={columns.length}>
                      <Message text={trial.reason} />
                    </Table.Td>
                  </Table.Tr>
                )}
              </Table.Tbody>
            ))}
          </Table>
        </div>
      )}
      <Pager paging={paging} total={sorted.length} />
    </section>
  );
}
