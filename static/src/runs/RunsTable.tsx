import { Checkbox, Table, VisuallyHidden } from "@mantine/core";
import type { Job } from "../api/types";
import { formatCount, formatNumber, formatTime } from "../shell/format";
import { Pager, usePaging } from "../shell/paging";
import { type Key, type SortedColumn, useSorting } from "../shell/sorting";
import { formatMetric, headlineOf, metricTitle, scoreIn } from "../training/metrics";
import { DeleteRun } from "../training/RunControls";
import { StatusBadge } from "../training/status";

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

const COLUMNS: SortedColumn<Job>[] = [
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

function plain(value: Key): string | undefined {
  return typeof value === "number" ? formatNumber(value) : value;
}

interface RunsTableProps {
  jobs: Job[];
  picked: string[];
  onPick: (ids: string[]) => void;
}

export function RunsTable({ jobs, picked, onPick }: RunsTableProps) {
  const paging = usePaging(50);
  const [sorted, heads] = useSorting(jobs, COLUMNS, "-id");
  const toggle = (id: string) =>
    onPick(picked.includes(id) ? picked.filter((one) => one !== id) : [...picked, id]);
  return (
    <>
      <Table className="listing runs" aria-label="Runs" horizontalSpacing={8}>
        <Table.Thead>
          <Table.Tr>
            <Table.Th>
              <VisuallyHidden>Compare</VisuallyHidden>
            </Table.Th>
            {heads}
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
