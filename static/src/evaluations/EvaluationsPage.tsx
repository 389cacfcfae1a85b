import { Button } from "@mantine/core";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { useAddressQuery } from "../shell/address";
import { formatShare, formatTime, titleOf } from "../shell/format";
import { type Column, Listing } from "../shell/Listing";
import { Page } from "../shell/Page";
import { Pager, usePaging } from "../shell/paging";
import { Empty, Loaded } from "../shell/states";
import { formatWithInterval, headlineOf, metricTitle } from "../training/metrics";
import { DeleteEvaluation, describeRows, describeWeights } from "./actions";
import { type Evaluation, evaluationsQuery } from "./queries";

function outcome({ status, progress, metrics, intervals }: Evaluation): string {
  const score = metrics && headlineOf(metrics, intervals);
  return score
    ? `${metricTitle(score.name)} ${formatWithInterval(score)}`
    : `${titleOf(status)}${status === "running" ? `, ${formatShare(progress)}` : ""}`;
}

const BRIEF: Column<Evaluation>[] = [
  {
    title: "Evaluation",
    className: "lead",
    show: ({ id }) => <a href={`#/evaluations/${id}`}>Evaluation {id}</a>,
  },
  { title: "Dataset", show: ({ dataset_name }) => dataset_name },
  { title: "On", className: "quiet", show: describeRows },
  { title: "Result", show: outcome },
];
const WHOLE = BRIEF.toSpliced(
  1,
  0,
  { title: "Model", show: ({ model_id, model_name }) => <a href={`#/models/${model_id}`}>{model_name}</a> },
  { title: "Checkpoint", show: describeWeights },
).concat({ title: "Made", className: "quiet", show: ({ created_at }) => formatTime(created_at) });

interface ListProps {
  filter: { checkpoint_id?: number; dataset_id?: number };
  empty: ReactNode;
}

export function EvaluationList({ filter, empty }: ListProps) {
  const paging = usePaging(25);
  const query = useQuery({
    ...evaluationsQuery({ ...filter, ...paging.range }),
    placeholderData: keepPreviousData,
  });
  return (
    <div className="card scrolls">
      <Loaded query={query} what="the evaluations">
        {({ items, total }) =>
          total === 0 ? (
            empty
          ) : (
            <>
              <Listing
                label="Evaluations"
                items={items}
                columns={filter.checkpoint_id === undefined ? WHOLE : BRIEF}
                tools={(evaluation) => <DeleteEvaluation evaluation={evaluation} />}
              />
              <Pager paging={paging} total={total} />
            </>
          )
        }
      </Loaded>
    </div>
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
            Choose “See where it errs” on a finished run, or evaluate a checkpoint on any dataset.
          </Empty>
        }
      />
    </Page>
  );
}
