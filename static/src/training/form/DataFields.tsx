/** Shows the front of the job form: which data, what to predict, and from what. */

import {
  Anchor,
  Button,
  Checkbox,
  Fieldset,
  Group,
  MultiSelect,
  Select,
  SimpleGrid,
  Stack,
  Text,
} from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { Link } from "wouter";
import { jobOptionsQuery, profileQuery } from "../../api/queries";
import type { Dataset, JobData } from "../../api/types";
import { columnsOfType, listed, targetsOf } from "../../data/columns";
import { columnNames, describeDataset } from "../../data/describe";
import { COLUMN_PICKER, type TargetChoice, TargetFields, TimingFields } from "../../data/TargetFields";
import { FUTURE, outputsOf } from "../../document/graph";
import { useCheck } from "../../editor/report";
import { useGraph } from "../../editor/session";
import { Message } from "../../shell/Message";
import { useLabelled } from "../../shell/refusals";
import { COUNT, orNothing, SettingField, withSetting } from "../../shell/SettingField";
import { Searchable } from "../../sweeps/form/Searchable";
import { forecasts, taskView } from "../../tasks/registry";
import { useSetup } from "../setup";
import { type DataProps, useDataChange, useInputNames } from "./data";
import { LossFields } from "./LearningSections";

type Head = NonNullable<JobData["targets"]>[string];

/** The server shares the columns out by their types among the Inputs of a network that has one of these. */
const TABLE_EMBEDDINGS = ["PiecewiseLinearEmbedding", "PeriodicEmbedding", "CategoryEmbedding"];

export function DataFields(props: DataProps) {
  const { dataset, data } = props;
  const outputs = outputsOf(useGraph());
  return (
    <>
      <Group className="card" gap="xs" py={6} px={10} wrap="nowrap">
        <Stack gap={0} flex={1} miw={0}>
          <Text size="sm" fw={500} truncate>
            {dataset.name}
          </Text>
          <Text size="xs" c="dimmed">
            {describeDataset(dataset)}
          </Text>
        </Stack>
        <Button component={Link} href="/data" variant="default" size="compact-sm" fz="xs">
          View or change
        </Button>
      </Group>
      {outputs.length > 1 ? <Heads {...props} outputs={outputs} /> : <OneTarget {...props} />}
      {forecasts(data) && <Forecast {...props} />}
      {taskView(data.task).continuesText ? (
        <TextLimit {...props} />
      ) : (
        <>
          <Inputs {...props} />
          <SuspectInputs {...props} />
        </>
      )}
    </>
  );
}

/** Returns the data for a new target. That column stops being an input, and the old target is no longer kept out. */
export function retargeted(data: JobData): JobData {
  const targets = targetsOf(data);
  const others = (columns: string | string[] | undefined) =>
    listed(columns).filter((name) => !targets.includes(name));
  const inputs = Object.entries(data.inputs ?? {}).map(([name, columns]) => [name, others(columns)] as const);
  const isForecast = taskView(data.task).isTimed || !!data.targets;
  return {
    ...data,
    threshold: undefined,
    characters: taskView(data.task).continuesText ? data.characters : undefined,
    exclude: others(data.exclude),
    known: isForecast ? orNothing(others(data.known ?? undefined)) : undefined,
    inputs:
      isForecast && inputs.length > 1
        ? data.inputs
        : orNothing(Object.fromEntries(inputs.filter(([, columns]) => columns.length > 0))),
    ...(!isForecast && { window: undefined, horizon: undefined, series: undefined, season: undefined }),
  };
}

function TextLimit({ data }: DataProps) {
  const change = useDataChange(data);
  return (
    <SettingField<number>
      label="Characters to train on"
      schema={{ type: "integer", minimum: 1000, description: "Fewer make an epoch of a large text shorter." }}
      placeholder="All"
      value={data.characters ?? undefined}
      onChange={(characters) => change({ characters })}
    />
  );
}

function OneTarget({ dataset, data }: DataProps) {
  const [, change] = useSetup();
  const chooseTarget = (choice: TargetChoice) =>
    change({
      data: retargeted({ ...data, ...choice, targets: undefined, positive: undefined }),
      loss: undefined,
      monitor: undefined,
    });
  return (
    <SimpleGrid cols={2} spacing="xs">
      <TargetFields dataset={dataset} choice={data} onChange={chooseTarget} />
      <ChoiceFields
        dataset={dataset}
        head={data}
        onChange={(choice) => change({ data: { ...data, ...choice } })}
      />
    </SimpleGrid>
  );
}

type Choice = Pick<Head, "positive" | "threshold">;

/** Asks how probabilities become an answer: which of two classes is the yes, and from what probability. */
function ChoiceFields({
  dataset,
  head,
  onChange,
}: {
  dataset: Dataset;
  head: Choice & Pick<Head, "target" | "task">;
  onChange: (choice: Choice) => void;
}) {
  const targets = listed(head.target);
  const labelled = useLabelled();
  const hasBoxes = columnsOfType(dataset, "boxes").some((name) => targets.includes(name));
  const chooses = targets.length > 0 && (head.task ? !!taskView(head.task).chooses : !hasBoxes);
  const usual = useQuery({ ...profileQuery(dataset.id, targets), enabled: chooses }).data?.positive;
  if (!chooses) return null;
  const classes = dataset.columns.find(({ name }) => name === head.target)?.classes;
  const shared = { ...labelled("Positive class"), placeholder: usual ?? undefined };
  const value = head.positive == null ? null : String(head.positive);
  const isBalanced = head.threshold === "balanced";
  const hasLabels = taskView(head.task).chooses === "label";
  const isBinary = !!usual && !hasLabels;
  return (
    <>
      {isBinary && classes && (
        <Select
          {...shared}
          clearable
          data={classes}
          value={value}
          onChange={(one) => onChange({ positive: one ?? undefined })}
        />
      )}
      {isBinary && !classes && (
        <SettingField<string>
          {...shared}
          schema={{ type: "string" }}
          value={value}
          onChange={(positive) => onChange({ positive })}
        />
      )}
      {(isBinary || hasLabels) && !isBalanced && (
        <SettingField<number>
          label="Threshold"
          schema={{ type: "number", exclusiveMinimum: 0, exclusiveMaximum: 1, default: 0.5 }}
          value={typeof head.threshold === "number" ? head.threshold : undefined}
          onChange={(threshold) => onChange({ threshold })}
        />
      )}
      {(head.task || classes || isBinary) && (
        <Checkbox
          className="whole-row"
          label="Favour rare classes"
          description="They are chosen from a lower probability. The probabilities stay true."
          checked={isBalanced}
          onChange={() => onChange({ threshold: isBalanced ? undefined : "balanced" })}
        />
      )}
    </>
  );
}

function Heads({ dataset, data, outputs }: DataProps & { outputs: string[] }) {
  const [, change] = useSetup();
  const losses = useQuery(jobOptionsQuery).data?.losses ?? [];
  function set(output: string, changed: Partial<Head>) {
    const heads = outputs.map((name) => [name, { ...data.targets?.[name], ...(name === output && changed) }]);
    const single = { target: undefined, task: undefined, positive: undefined };
    change({ data: retargeted({ ...data, ...single, targets: Object.fromEntries(heads) }), loss: undefined });
  }
  return outputs.map((output) => {
    const head = data.targets?.[output] ?? {};
    return (
      <Fieldset key={output} legend={`Output ${output}`} p="xs" pt={2} fz="xs">
        <SimpleGrid cols={2} spacing="xs">
          <TargetFields
            dataset={dataset}
            choice={head}
            onChange={(choice) =>
              set(output, { ...choice, loss: undefined, positive: undefined, threshold: undefined })
            }
          />
          <SettingField<number>
            label="Weight in the loss"
            schema={{ type: "number", minimum: 0, default: 1 }}
            value={head.weight}
            onChange={(weight) => set(output, { weight })}
          />
          <ChoiceFields dataset={dataset} head={head} onChange={(choice) => set(output, choice)} />
          <Stack gap="xs" className="whole-row">
            <LossFields
              kinds={losses}
              task={head.task}
              loss={typeof head.loss === "string" ? { type: head.loss } : head.loss}
              onChange={(loss) => set(output, { loss })}
            />
          </Stack>
        </SimpleGrid>
      </Fieldset>
    );
  });
}

/** The future Input follows the known columns, so its own list must not outlast a change to those. */
function withoutFuture({ inputs }: JobData, changed: Partial<JobData>): Partial<JobData> {
  return "known" in changed && inputs?.[FUTURE] ? { ...changed, inputs: undefined } : changed;
}

function Forecast({ dataset, data }: DataProps) {
  const change = useDataChange(data);
  return (
    <TimingFields
      dataset={dataset}
      timing={data}
      targets={targetsOf(data)}
      usualHorizon={1}
      onChange={(changed) => change(withoutFuture(data, changed))}
    >
      <Searchable path="data.window">
        <SettingField<number>
          label="Rows of history"
          schema={COUNT}
          value={data.window}
          onChange={(window) => change({ window })}
        />
      </Searchable>
    </TimingFields>
  );
}

function Inputs({ dataset, data }: DataProps) {
  const change = useDataChange(data);
  const names = useInputNames(data.inputs).filter((name) => !forecasts(data) || name !== FUTURE);
  const labelled = useLabelled();
  const columns = columnNames(dataset);
  const isByType = useGraph().layers.some(({ type }) => TABLE_EMBEDDINGS.includes(type));
  // Where the types cannot settle it, the problem asks for these fields.
  const isAsked = useCheck().report?.problems.some(({ message }) => message.includes("`data.inputs`"));
  const fields = names.map((name) => (
    <MultiSelect
      {...COLUMN_PICKER}
      key={name}
      label={`Columns for ${name}`}
      placeholder={data.inputs?.[name] ? undefined : "Choose one or more"}
      data={columns}
      value={listed(data.inputs?.[name])}
      onChange={(chosen) =>
        change({ inputs: orNothing(withSetting(data.inputs, name, orNothing(chosen))), exclude: [] })
      }
    />
  ));
  const isByHand = names.length > 1 && (!!data.inputs || !isByType);
  const candidates = columns.filter((name) => !targetsOf(data).includes(name));
  const left = candidates.filter((name) => !isInput(data, name));
  return (
    <>
      {!isByHand && candidates.length > 1 && (
        <MultiSelect
          {...COLUMN_PICKER}
          {...labelled("Leave out")}
          placeholder={left.length > 0 ? undefined : "Every other column is an input"}
          data={candidates}
          value={left}
          onChange={(exclude) => change({ exclude, inputs: undefined })}
        />
      )}
      {(isByHand || (names.length > 1 && isAsked)) && fields}
    </>
  );
}

function isInput({ inputs, exclude }: JobData, column: string): boolean {
  return inputs ? Object.values(inputs).flat().includes(column) : !exclude?.includes(column);
}

/** Lists the ids, constants and leaks that still feed the network. */
function SuspectInputs({ dataset, data }: DataProps) {
  const change = useDataChange(data);
  const targets = targetsOf(data);
  const enabled = targets.length > 0 && !taskView(data.task).isTimed && !data.inputs;
  const findings = useQuery({ ...profileQuery(dataset.id, targets), enabled }).data?.findings ?? [];
  return findings.map(({ code, columns, message }) => {
    const fed = columns.filter(
      (name) => isInput(data, name) && ![...targets, data.time, data.group].includes(name),
    );
    if (!enabled || !["id", "constant", "leak"].includes(code) || fed.length === 0) return null;
    return (
      <div key={message} className="problem" data-tone="warning">
        <Message text={message} />{" "}
        <Anchor
          component="button"
          type="button"
          inherit
          onClick={() => change({ exclude: [...listed(data.exclude), ...fed] })}
        >
          Leave {fed.length > 1 ? "them" : "it"} out
        </Anchor>
      </div>
    );
  });
}
