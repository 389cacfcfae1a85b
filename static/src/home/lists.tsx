import { Text } from "@mantine/core";
import { IconDatabase, IconSitemap } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { api, reply } from "../api/client";
import { checkpointsQuery, datasetsQuery, modelsQuery, refresh } from "../api/queries";
import type { Dataset, Model } from "../api/types";
import { describeDataset } from "../data/describe";
import { isGraph } from "../document/graph";
import { toneOf } from "../editor/report";
import { DeleteButton } from "../shell/DeleteButton";
import { counted, formatTime } from "../shell/format";
import { Pager, usePaging } from "../shell/paging";
import { Empty, Loaded } from "../shell/states";

const ITEMS_A_PAGE = 8;

export function ModelList() {
  const paging = usePaging(ITEMS_A_PAGE);
  const query = useQuery(modelsQuery(paging.range));
  return (
    <Loaded query={query} what="your models">
      {({ items, total }) => (
        <div className="card">
          {total === 0 && (
            <Empty title="No models yet">
              Try a sample to see one train in a minute, start from a template, or draw your own with New
              model.
            </Empty>
          )}
          {items.map((model) => (
            <ModelItem key={model.id} model={model} />
          ))}
          <Pager paging={paging} total={total} />
        </div>
      )}
    </Loaded>
  );
}

export function DatasetList() {
  const paging = usePaging(ITEMS_A_PAGE);
  const query = useQuery(datasetsQuery(paging.range));
  return (
    <Loaded query={query} what="your datasets">
      {({ items, total }) =>
        total > 0 && (
          <div className="card">
            {items.map((dataset) => (
              <DatasetItem key={dataset.id} dataset={dataset} />
            ))}
            <Pager paging={paging} total={total} />
          </div>
        )
      }
    </Loaded>
  );
}

/** The stored report has no data bound: waiting for data is no fault, and its parameter count is not shown. */
function describeModel({ graph, report }: Model): string {
  const layers = counted(isGraph(graph) ? graph.layers.length : report.layers.length, "layer");
  return report.problems.some((problem) => toneOf(problem) === "error") ? `${layers}, unfinished` : layers;
}

function ModelItem({ model }: { model: Model }) {
  const params = { path: { model_id: model.id }, query: { cascade: true } };
  async function remove() {
    await reply(api.DELETE("/api/models/{model_id}", { params }));
    await refresh("models");
  }
  return (
    <Item
      href={`#/models/${model.id}`}
      icon={<IconSitemap size={16} />}
      name={model.name}
      facts={describeModel(model)}
      time={model.updated_at}
    >
      <DeleteButton what={`“${model.name}”`} consequence={<ModelLoss id={model.id} />} remove={remove} />
    </Item>
  );
}

/** Named weights are what a person would miss, so the question names them. */
function ModelLoss({ id }: { id: number }) {
  const checkpoints = useQuery(checkpointsQuery({ model_id: id })).data ?? [];
  const names = checkpoints.flatMap(({ name }) => (name === null ? [] : `“${name}”`));
  const named = names.length > 0 ? `, including ${names.join(", ")}` : "";
  return `All its versions, runs and checkpoints go with it${named}. They cannot be brought back.`;
}

function DatasetItem({ dataset }: { dataset: Dataset }) {
  const params = { path: { dataset_id: dataset.id } };
  return (
    <Item
      href={`#/datasets/${dataset.id}`}
      icon={<IconDatabase size={16} />}
      name={dataset.name}
      facts={describeDataset(dataset)}
      time={dataset.created_at}
    >
      <DeleteButton
        what={`“${dataset.name}”`}
        consequence="Layersmith’s copy of the rows is removed. If runs have used it, delete those first."
        remove={() =>
          reply(api.DELETE("/api/datasets/{dataset_id}", { params })).then(() => refresh("datasets"))
        }
      />
    </Item>
  );
}

interface ItemProps {
  href: string;
  icon: ReactNode;
  name: string;
  facts: string;
  time: string;
  children: ReactNode;
}

function Item({ href, icon, name, facts, time, children }: ItemProps) {
  return (
    <div className="item">
      <a href={href}>
        {icon}
        <Text span size="sm" fw={500} c="var(--mantine-color-text)" truncate>
          {name}
        </Text>
        <Text span size="xs" truncate>
          {facts}
        </Text>
        <time dateTime={time}>{formatTime(time)}</time>
      </a>
      {children}
    </div>
  );
}
