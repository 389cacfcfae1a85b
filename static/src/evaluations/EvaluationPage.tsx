import "./evaluations.css";

import { Button, SegmentedControl, Stack, Text } from "@mantine/core";
import { IconDownload } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { ColumnImportance } from "../explain/ColumnImportance";
import { navigate, useAddressQuery } from "../shell/address";
import { CopyAsCode } from "../shell/CopyAsCode";
import { download } from "../shell/download";
import { formatNumber, formatTime } from "../shell/format";
import { Warnings } from "../shell/Message";
import { Opened, Page } from "../shell/Page";
import { Failure, Waiting } from "../shell/states";
import { taskView } from "../tasks/registry";
import { formatInterval, formatMetric, losesToBaseline, metricNames, metricTitle } from "../training/metrics";
import { DeleteEvaluation, describeRows, describeWeights } from "./actions";
import { EmbeddingMap } from "./EmbeddingMap";
import { ExampleDialog } from "./ExampleDialog";
import { Examples } from "./Examples";
import { type EvaluatedHead, type Evaluation, evaluationQuery, isUnfinished } from "./queries";

export function EvaluationPage({ id }: { id: number }) {
  return (
    <Opened query={useQuery(evaluationQuery(id))} what="evaluation">
      {(evaluation) => <View evaluation={evaluation} />}
    </Opened>
  );
}

/** Returns the path of the download, which has the answers that the page shows and so follows the slider. */
function useDownloadPath(id: number): string {
  const [query] = useAddressQuery();
  const kept = new URLSearchParams([...query].filter(([key]) => key === "output" || key === "threshold"));
  return `/evaluations/${id}/download${kept.has("threshold") ? `?${kept}` : ""}`;
}

function View({ evaluation }: { evaluation: Evaluation }) {
  const { id, status, checkpoint_id, dataset_id, split, batch_size, threshold } = evaluation;
  const weights = describeWeights(evaluation);
  const csvPath = useDownloadPath(id);
  const facts = (
    <>
      <a href={`#/models/${evaluation.model_id}`}>{evaluation.model_name}</a> ·{" "}
      {checkpoint_id === null ? weights : <a href={`#/checkpoints/${checkpoint_id}/evaluate`}>{weights}</a>} ·{" "}
      {describeRows(evaluation)} of <a href={`#/datasets/${dataset_id}`}>{evaluation.dataset_name}</a>
      {threshold !== null && ` · threshold ${threshold}`} · {formatTime(evaluation.created_at)}
    </>
  );
  const body = { checkpoint_id, dataset_id, split, batch_size, threshold };
  const actions = (
    <>
      <CopyAsCode
        requests={{
          "Download the predictions": { method: "GET", path: csvPath, saves: true },
          "The worst rows": { method: "GET", path: `/evaluations/${id}/rows?limit=10` },
          ...(checkpoint_id !== null && { "Evaluate again": { method: "POST", path: "/evaluations", body } }),
        }}
      />
      <DeleteEvaluation
        evaluation={evaluation}
        onDeleted={() => navigate("/evaluations", { replace: true })}
      />
      {status === "succeeded" && (
        <Button onClick={() => download(csvPath, "the predictions")} leftSection={<IconDownload size={14} />}>
          Predictions as CSV
        </Button>
      )}
    </>
  );
  return (
    <Page title={`Evaluation ${id}`} facts={facts} actions={actions}>
      <Warnings texts={evaluation.warnings} />
      {isUnfinished(evaluation) && (
        <Stack className="card" p={60}>
          <Waiting
            label={status === "queued" ? "Waiting its turn" : "Scoring the rows"}
            done={evaluation.progress}
          />
        </Stack>
      )}
      {evaluation.error && <Failure title="These rows could not be scored" error={evaluation.error} />}
      {status === "succeeded" && <Results evaluation={evaluation} />}
    </Page>
  );
}

function Results({ evaluation }: { evaluation: Evaluation }) {
  const { id, heads, checkpoint_id, dataset_id, split, threshold } = evaluation;
  const [query] = useAddressQuery();
  const head = heads.find(({ output }) => output === query.get("output")) ?? heads[0];
  if (!head) return null;
  const subject = { evaluation, head };
  const { Findings } = taskView(head.task);
  if (Findings) {
    return (
      <>
        <Headlines {...subject} />
        <Findings {...subject} />
      </>
    );
  }
  const views = Object.entries(taskView(head.task).sections ?? {});
  const examples = <Examples {...subject} />;
  const importance = checkpoint_id !== null && (
    <ColumnImportance
      checkpointId={checkpoint_id}
      datasetId={dataset_id}
      split={split}
      // The checkpoint may keep another by now.
      threshold={threshold ?? (heads.length === 1 ? head.threshold : null)}
    />
  );
  return (
    <>
      {heads.length > 1 && (
        <SegmentedControl
          aria-label="Head"
          style={{ alignSelf: "start" }}
          data={heads.map(({ output }) => output)}
          value={head.output}
          onChange={(output) =>
            navigate(`/evaluations/${id}?${new URLSearchParams({ output })}`, { replace: true })
          }
        />
      )}
      <Headlines {...subject} />
      {head.threshold !== null && !taskView(head.task).thresholdMeans && (
        <Text size="xs" c="dimmed">
          {head.positive !== null && `The positive class is ${head.positive}. `}
          These scores and column importance are at threshold {formatNumber(head.threshold, 3)}.
          {query.has("threshold") &&
            ` The rest, and the CSV, follow the slider at ${query.get("threshold")}.`}
        </Text>
      )}
      <div key={head.output} className={views.length > 0 ? "halves evaluation" : "evaluation"}>
        <Stack gap="sm">
          {views.length > 0 ? views.map(([name, Part]) => <Part key={name} {...subject} />) : examples}
          {taskView(head.task).hasMap && <EmbeddingMap {...subject} />}
          {importance}
        </Stack>
        {views.length > 0 && examples}
        <ExampleDialog {...subject} />
      </div>
    </>
  );
}

/** Shows one head's metrics, each over what a naive guess scores. */
function Headlines({ evaluation: { metrics, intervals, baseline }, head }: EvaluatedHead) {
  const own = `${head.output}.`;
  const names = metricNames([metrics ?? {}]);
  const nested = names.filter((name) => name.startsWith(own));
  return (
    <dl className="card headlines figures" aria-label="Scores">
      {(nested.length > 0 ? nested : names).map((name) => {
        const [value = 0, naive] = [metrics?.[name], baseline?.metrics[name]];
        const interval = intervals[name];
        const isBeaten = losesToBaseline(name, value, naive, names);
        return (
          <div key={name}>
            <dt>{metricTitle(name.replace(own, ""))}</dt>
            <dd>{formatMetric(name, value)}</dd>
            <dd>
              {interval && <p title="The 95% interval">{formatInterval(name, interval)}</p>}
              {naive !== undefined && (
                <p
                  data-tone={isBeaten ? "warning" : undefined}
                  title={`The baseline always answers ${baseline?.name}.`}
                >
                  baseline {formatMetric(name, naive)}
                  {isBeaten && " is better"}
                </p>
              )}
            </dd>
          </div>
        );
      })}
    </dl>
  );
}
