import { Checkbox, Table, Text, VisuallyHidden } from "@mantine/core";
import type { Job } from "../api/types";
import { counted, formatCount, formatNumber, formatTime, titleOf } from "../shell/format";
import type { Key } from "../shell/order";
import { Pager, usePaging } from "../shell/paging";
import { type SortedColumn, useSorting } from "../shell/sorting";
import {
  formatInterval,
  formatMetric,
  headlineOf,
  keyOf,
  metricTitle,
  type ScoreSplit,
  sampleNoun,
} from "../training/metrics";
import { DeleteRun } from "../training/RunControls";
import { StatusBadge } from "../training/status";

function scoreOf(job: Job, source: ScoreSplit) {
  return headlineOf(job.best_metrics, job.best_intervals, source, job.monitor);
}

function Score({ job, source }: { job: Job; source: ScoreSplit }) {
  const score = scoreOf(job, source);
  if (!score) return null;
  const rows =
    source === "validation" &&
    job.validation_rows &&
    counted(job.validation_rows, sampleNoun(job.best_metrics)).replace(" ", "\u00a0");
  const detail = [
    score.interval && formatInterval(score.name, score.interval),
    rows,
    rows && job.folds && "out-of-fold",
  ].filter(Boolean);
  return (
    <>
      <span className="quiet">{metricTitle(score.name)}</span> {formatMetric(score.name, score.value)}
      {detail.length > 0 && (
        <Text size="xs" c="dimmed" style={{ whiteSpace: "normal" }}>
          {detail.join(" · ")}
        </Text>
      )}
    </>
  );
}

function baselineOf(job: Job): [name: string, value: number | undefined] {
  const name = scoreOf(job, "validation")?.name ?? "";
  return [name, job.baseline?.metrics[keyOf(name, "validation")]];
}

function scoreColumn(key: string, source: ScoreSplit): SortedColumn<Job> {
  return {
    key,
    title: `${titleOf(source)} score`,
    className: "number",
    value: (job) => scoreOf(job, source)?.value,
    kind: (job) => scoreOf(job, source)?.name,
    show: (job) => <Score job={job} source={source} />,
  };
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
  scoreColumn("score", "validation"),
  {
    key: "baseline",
    title: "Baseline",
    className: "number quiet",
    value: (job) => baselineOf(job)[1],
    kind: (job) => baselineOf(job)[0],
    show(job) {
      const [name, value] = baselineOf(job);
      return value !== undefined && formatMetric(name, value);
    },
  },
  {
    key: "loss",
    title: "Validation loss",
    className: "number",
    value: (job) => job.best_metrics.val_loss,
    kind: (job) => scoreOf(job, "validation")?.name,
  },
  scoreColumn("training", "training"),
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
