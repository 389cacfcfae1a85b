import { Button } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { useAddressQuery } from "../shell/address";
import { formatShare, titleOf } from "../shell/format";
import { type Column, Listing, timeColumn } from "../shell/Listing";
import { Page } from "../shell/Page";
import { Empty, Loaded } from "../shell/states";
import { formatWithInterval, headlineOf, metricTitle } from "../training/metrics";
import { DeleteEvaluation, describeRows, describeWeights } from "./actions";
import { allEvaluationsQuery, type Evaluation } from "./queries";

function outcome({ status, progress, metrics, intervals }: Evaluation): string {
  const score = metrics && headlineOf(metrics, intervals);
  return score
    ? `${metricTitle(score.name)} ${formatWithInterval(score)}`
    : `${titleOf(status)}${status === "running" ? `, ${formatShare(progress)}` : ""}`;
}

const scoreOf = ({ metrics }: Evaluation) => headlineOf(metrics ?? {});

const BRIEF: Column<Evaluation>[] = [
  {
    key: "id",
    title: "Evaluation",
    className: "lead",
    value: ({ id }) => `Evaluation ${id}`,
    show: ({ id }) => <a href={`#/evaluations/${id}`}>Evaluation {id}</a>,
  },
  { key: "dataset", title: "Dataset", value: ({ dataset_name }) => dataset_name },
  { key: "rows", title: "On", className: "quiet", value: ({ rows }) => rows, text: describeRows },
  {
    key: "result",
    title: "Result",
    value: (each) => scoreOf(each)?.value,
    kind: (each) => scoreOf(each)?.name,
    text: outcome,
  },
];
const WHOLE = BRIEF.toSpliced(
  1,
  0,
  {
    key: "model",
    title: "Model",
    value: ({ model_name }) => model_name,
    show: ({ model_id, model_name }) => <a href={`#/models/${model_id}`}>{model_name}</a>,
  },
  { key: "checkpoint", title: "Checkpoint", value: describeWeights },
).concat(timeColumn<Evaluation>("made", "Made", ({ created_at }) => created_at));

interface ListProps {
  filter: { checkpoint_id?: number; dataset_id?: number };
  empty: ReactNode;
}

export function EvaluationList({ filter, empty }: ListProps) {
  return (
    <Loaded query={useQuery(allEvaluationsQuery(filter))} what="the evaluations">
      {(items) =>
        items.length === 0 ? (
          <div className="card">{empty}</div>
        ) : (
          <Listing
            label="Evaluations"
            items={items}
            columns={filter.checkpoint_id === undefined ? WHOLE : BRIEF}
            order="-id"
            tools={(evaluation) => <DeleteEvaluation evaluation={evaluation} />}
          />
        )
      }
    </Loaded>
  );
}

export function EvaluationsPage() {
  const dataset_id = Number(useAddressQuery()[0].get("dataset")) || undefined;
  const facts = dataset_id && (
    <>
      Of <a href={`#/datasets/${dataset_id}`}>one dataset</a>. <a href="#/evaluations">Show all</a>
    </>
  );
  const onward = (
    <Button component="a" href="#/runs">
      Open the runs
    </Button>
  );
  return (
    <Page title="Evaluations" facts={facts}>
      <EvaluationList
        filter={{ dataset_id }}
        empty={
          <Empty title="No evaluations yet" actions={onward}>
            Choose “Error analysis” on a finished run, or evaluate a checkpoint on any dataset.
          </Empty>
        }
      />
    </Page>
  );
}
