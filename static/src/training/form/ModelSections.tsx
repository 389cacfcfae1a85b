/** Shows the sections of settings about the model and the machine. */

import { Checkbox, MultiSelect, Select, SimpleGrid } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { checkpointQuery, listedCheckpointsQuery } from "../../api/queries";
import { checkpointTitle } from "../../checkpoints/actions";
import { frozenAmong } from "../../document/freezing";
import { isStandIn } from "../../document/graph";
import { schemaOfValue } from "../../document/values";
import { useCheck } from "../../editor/report";
import { useGraph, useSession } from "../../editor/session";
import { useLabelled } from "../../shell/refusals";
import { COUNT, SettingField, SettingFields } from "../../shell/SettingField";
import { Searchable, searchableIn } from "../../sweeps/form/Searchable";
import { DeviceFields } from "../DeviceFields";
import { useSetup } from "../setup";
import { changesIn, FormSection } from "./FormSection";

const OFFERED = 50;

function useStart() {
  const start = useSetup()[0].init_from?.checkpoint;
  const { data, error } = useQuery({ ...checkpointQuery(start ?? ""), enabled: start !== undefined });
  if (start === undefined) return undefined;
  return { value: String(start), label: error ? "A deleted checkpoint" : data ? checkpointTitle(data) : "…" };
}

/** Offers this model's checkpoints and any that are named; typing searches them all. */
function StartFrom() {
  const [{ init_from }, change] = useSetup();
  const model_id = useSession().model.id;
  const start = useStart();
  const labelled = useLabelled();
  const [typed, setTyped] = useState("");
  const [search] = useDebouncedValue(typed === start?.label ? "" : typed, 150);
  const own = useQuery(listedCheckpointsQuery({ model_id, search, limit: OFFERED })).data?.items ?? [];
  const all =
    useQuery(listedCheckpointsQuery({ search, named: search ? undefined : true, limit: OFFERED })).data
      ?.items ?? [];
  const offered = [...own, ...all].map((one) => [String(one.id), checkpointTitle(one)] as const);
  const options = new Map([...offered, ...(start ? [[start.value, start.label] as const] : [])]);
  return (
    <Select
      {...labelled("Start from")}
      description="Type to search every checkpoint, by its name or its model’s."
      placeholder="Fresh weights"
      searchable
      clearable
      nothingFoundMessage="No checkpoint matches"
      filter={({ options }) => options}
      data={[...options].map(([value, label]) => ({ value, label }))}
      value={start?.value ?? null}
      onSearchChange={setTyped}
      onChange={(id) =>
        change({ init_from: id ? { strict: init_from?.strict, checkpoint: Number(id) } : null })
      }
    />
  );
}

/** Returns the path of each layer that has weights, and of each block around one. */
export function useWeightPaths(): string[] {
  return (useCheck().report?.layers ?? [])
    .filter(({ parameters }) => parameters.length > 0)
    .flatMap(({ path }) => path.split(".").map((_, index, parts) => parts.slice(0, index + 1).join(".")));
}

export function WeightsSection() {
  const [{ init_from, freeze = [], allowsRandomFrozen = false }, change] = useSetup();
  const layers = useCheck().report?.layers ?? [];
  const labelled = useLabelled();
  const paths = useWeightPaths();
  const frozen = freeze.filter((path) => !path.startsWith("!"));
  const spared = freeze.filter((path) => path.startsWith("!"));
  const choices = [...new Set([...paths, ...freeze.map((path) => path.replace("!", ""))])].filter(
    (path) => path !== "*",
  );
  const hasFrozen = frozenAmong(useGraph(), layers).length > 0;
  const summary = [useStart()?.label ?? "Fresh", (hasFrozen || frozen.length > 0) && "some frozen"]
    .filter(Boolean)
    .join(", ");
  return (
    <FormSection title="Starting weights" holds={["init_from", "freeze"]} summary={summary}>
      <StartFrom />
      {init_from && (
        <Checkbox
          {...labelled("Load only what fits")}
          description="Missing and misshapen tensors start afresh, as for a new head."
          checked={init_from.strict === false}
          onChange={(event) => change({ init_from: { ...init_from, strict: !event.target.checked } })}
        />
      )}
      <MultiSelect
        {...labelled("Freeze")}
        description={hasFrozen && "Besides the layers that are frozen on the canvas."}
        placeholder={frozen.length > 0 ? undefined : hasFrozen ? "No other layer" : "No layer"}
        searchable
        data={[{ value: "*", label: "Every layer" }, ...choices]}
        value={frozen}
        onChange={(chosen) => change({ freeze: chosen.length > 0 ? [...chosen, ...spared] : [] })}
      />
      {frozen.length > 0 && (
        <MultiSelect
          label="Except"
          searchable
          data={choices.map((path) => ({ value: `!${path}`, label: path }))}
          value={spared}
          onChange={(chosen) => change({ freeze: [...frozen, ...chosen] })}
        />
      )}
      {(hasFrozen || frozen.length > 0) && (
        <Checkbox
          label="Let frozen weights stay random"
          description="Otherwise training starts only if the checkpoint has them all."
          checked={allowsRandomFrozen}
          onChange={(event) => change({ allowsRandomFrozen: event.target.checked })}
        />
      )}
    </FormSection>
  );
}

export function ArgsSection() {
  const [{ args }, change] = useSetup();
  const graph = useGraph();
  const properties = Object.entries({ ...args, ...graph.args }).flatMap(([name, value]) => {
    const schema = schemaOfValue(value);
    return schema && !isStandIn(graph, name)
      ? [[name, { ...schema, title: `$${name}`, default: graph.args?.[name] }]]
      : [];
  });
  if (properties.length === 0) return null;
  return (
    <FormSection title="Model arguments" holds={["args."]} summary={changesIn(args) || "The model’s own"}>
      <SettingFields
        schema={{ properties: Object.fromEntries(properties) }}
        values={args}
        wrap={searchableIn("args")}
        onChange={(args) => change({ args })}
      />
    </FormSection>
  );
}

export function MoreSection() {
  const [setup, change] = useSetup();
  const { device = "auto", precision, replicas = 1, micro_batches = 1, seed, shuffle, model_version } = setup;
  const summary = [
    `seed ${seed ?? 0}`,
    `device ${device}`,
    precision !== "fp32" && precision,
    micro_batches > 1 && `${micro_batches} micro-batches`,
    replicas > 1 && `${replicas} replicas`,
    model_version && `version ${model_version}`,
  ];
  return (
    <FormSection
      title="More"
      holds={["shuffle", "seed", "micro_batches", "replicas", "model_version"]}
      summary={summary.filter(Boolean).join(", ")}
    >
      <DeviceFields placement={{ device, precision }} onChange={change} />
      <SimpleGrid cols={2} spacing="xs">
        <SettingField<number>
          label="Seed"
          schema={{
            type: "integer",
            default: 0,
            description: "Fixes the split, the first weights and the order.",
          }}
          value={seed}
          onChange={(seed) => change({ seed })}
        />
        <SettingField<number>
          label="Model version"
          placeholder="The canvas"
          schema={{ type: "integer", description: "An earlier one, from the history." }}
          value={model_version}
          onChange={(model_version) => change({ model_version })}
        />
        <SettingField<number>
          label="Micro-batches"
          schema={{
            ...COUNT,
            default: 1,
            description: "Gradient accumulation: each batch runs in so many parts, in less memory.",
          }}
          value={setup.micro_batches}
          onChange={(micro_batches) => change({ micro_batches })}
        />
        <SettingField<number>
          label="Replicas"
          schema={{
            ...COUNT,
            default: 1,
            description: "Workers that train this run together, each on a share of every batch.",
          }}
          value={setup.replicas}
          onChange={(replicas) => change({ replicas })}
        />
        <Searchable path="shuffle">
          <SettingField<boolean>
            label="Shuffle the rows each epoch"
            schema={{ type: "boolean", default: true }}
            value={shuffle}
            onChange={(shuffle) => change({ shuffle })}
          />
        </Searchable>
        <SettingField<boolean>
          label="Batch texts by length"
          schema={{ type: "boolean", default: true }}
          value={setup.length_buckets}
          onChange={(length_buckets) => change({ length_buckets })}
        />
        <SettingField<boolean>
          label="Calibrate on the validation rows"
          schema={{
            type: "boolean",
            default: true,
            description: "Corrects probabilities that are too sure, and gives numbers an 80% interval.",
          }}
          value={setup.calibrate}
          onChange={(calibrate) => change({ calibrate })}
        />
      </SimpleGrid>
    </FormSection>
  );
}
