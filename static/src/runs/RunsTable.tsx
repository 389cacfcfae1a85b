import { Checkbox, Table, UnstyledButton, VisuallyHidden } from "@mantine/core";
import { IconArrowDown, IconArrowUp } from "@tabler/icons-react";
import type { ReactNode } from "react";
import type { Job } from "../api/types";
import { useAddressQuery } from "../shell/address";
import { formatCount, formatNumber, formatTime } from "../shell/format";
import { Pager, usePaging } from "../shell/paging";
import { formatMetric, headlineOf, metricTitle, scoreIn } from "../training/metrics";
import { DeleteRun } from "../training/RunControls";
import { StatusBadge } from "../training/status";

type Key = string | number | undefined;

interface Column {
  key: string;
  title: string;
  className?: string;
  value: (job: Job) => Key;
  show?: (job: Job) => ReactNode;
}

function Score({ job }: { job: Job }) {
  const score = headlineOf(job.best_metrics);
  return (
    score && (
      <>
        <span className="quiet">{metricTitle(score.name)}</span> {formatMetric(score.name, score.value)}
      </>
    )
  );
}

function baselineOf({ best_metrics, baseline }: Job): [name: string, value: number | undefined] {
  const name = headlineOf(best_metrics)?.name ?? "";
  return [name, scoreIn(baseline?.metrics, name)];
}

const COLUMNS: Column[] = [
  {
    key: "id",
    title: "Run",
    className: "lead",
    value: ({ id }) => id,
    show: ({ id }) => <a href={`#/runs/${id}`}>Run {id}</a>,
  },
  { key: "status", title: "Status", value: ({ status }) => status, show: (job) => <StatusBadge job={job} /> },
  {
    key: "model",
    title: "Model",
    value: (job) => job.model_name,
    show: (job) => <a href={`#/models/${job.model_id}/runs/${job.id}`}>{job.model_name}</a>,
  },
  {
    key: "dataset",
    title: "Dataset",
    value: (job) => job.dataset_name,
    show: (job) => <a href={`#/datasets/${job.data.dataset_id}`}>{job.dataset_name}</a>,
  },
  {
    key: "score",
    title: "Best score",
    className: "number",
    value: (job) => headlineOf(job.best_metrics)?.value,
    show: (job) => <Score job={job} />,
  },
  {
    key: "baseline",
    title: "Baseline",
    className: "number quiet",
    value: (job) => baselineOf(job)[1],
    show(job) {
      const [name, value] = baselineOf(job);
      return value !== undefined && formatMetric(name, value);
    },
  },
  { key: "loss", title: "Loss", className: "number", value: (job) => scoreIn(job.best_metrics, "loss") },
  {
    key: "epochs",
    title: "Epochs",
    className: "number",
    value: ({ epoch }) => epoch,
    show: ({ epoch, epochs }) => [...new Set([epoch, epochs])].map(formatCount).join(" of "),
  },
  { key: "optimizer", title: "Optimizer", value: ({ optimizer }) => String(optimizer.type) },
  { key: "rate", title: "Rate", className: "number", value: ({ optimizer }) => Number(optimizer.lr) },
  { key: "batch", title: "Batch", className: "number", value: (job) => job.batch_size },
  {
    key: "started",
    title: "Submitted",
    className: "quiet",
    value: (job) => job.created_at,
    show: (job) => formatTime(job.created_at),
  },
];

/** Runs that lack the value go last, whichever way the rest go. */
function compare(a: Key, b: Key, direction: number): number {
  if (a === undefined || b === undefined) return Number(a === undefined) - Number(b === undefined);
  return direction * (typeof a === "number" ? a - Number(b) : a.localeCompare(String(b)));
}

function plain(value: Key): string | undefined {
  return typeof value === "number" ? formatNumber(value) : value;
}

interface RunsTableProps {
  jobs: Job[];
  picked: string[];
  onPick: (ids: string[]) => void;
}

export function RunsTable({ jobs, picked, onPick }: RunsTableProps) {
  const [query, change] = useAddressQuery();
  const paging = usePaging(50);
  const sort = query.get("sort") ?? "-id";
  const direction = sort.startsWith("-") ? -1 : 1;
  const sorting = COLUMNS.find(({ key }) => key === sort.replace("-", ""));
  const sorted = jobs.toSorted((a, b) => compare(sorting?.value(a), sorting?.value(b), direction));
  const toggle = (id: string) =>
    onPick(picked.includes(id) ? picked.filter((one) => one !== id) : [...picked, id]);
  const Arrow = direction > 0 ? IconArrowUp : IconArrowDown;
  return (
    <>
      <Table className="listing runs" aria-label="Runs" horizontalSpacing={8}>
        <Table.Thead>
          <Table.Tr>
            <Table.Th>
              <VisuallyHidden>Compare</VisuallyHidden>
            </Table.Th>
            {COLUMNS.map((column) => (
              <Table.Th
                key={column.key}
                className={column.className}
                aria-sort={column === sorting ? (direction > 0 ? "ascending" : "descending") : undefined}
              >
                <UnstyledButton
                  onClick={() => change({ sort: sort === column.key ? `-${sort}` : column.key })}
                >
                  {column.title}
                  {column === sorting && <Arrow size={12} />}
                </UnstyledButton>
              </Table.Th>
            ))}
            <Table.Th>
              <VisuallyHidden>Actions</VisuallyHidden>
            </Table.Th>
          </Table.Tr>
        </Table.Thead>
        <Table.Tbody>
          {paging.cut(sorted).map((job) => (
            <Table.Tr key={job.id}>
              <Table.Td className="tools">
                <Checkbox
                  aria-label={`Compare run ${job.id}`}
                  checked={picked.includes(String(job.id))}
                  onChange={() => toggle(String(job.id))}
                />
              </Table.Td>
              {COLUMNS.map(({ key, className, value, show }) => (
                <Table.Td key={key} className={className}>
                  {show ? show(job) : plain(value(job))}
                </Table.Td>
              ))}
              <Table.Td className="tools">
                <DeleteRun job={job} />
              </Table.Td>
            </Table.Tr>
          ))}
        </Table.Tbody>
      </Table>
      <Pager paging={paging} total={jobs.length} />
    </>
  );
}
