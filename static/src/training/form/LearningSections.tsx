/** Shows the sections of settings about how the weights are learnt. The server's schemas make their fields. */

import { Autocomplete, Checkbox, Select, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { jobsQuery } from "../../api/queries";
import type { JobOptions } from "../../api/types";
import { termsOf } from "../../document/loss";
import type { Schema } from "../../document/values";
import { useGraph, useSession } from "../../editor/session";
import { formatList } from "../../shell/format";
import { useLabelled } from "../../shell/refusals";
import { orNothing, SettingField, SettingFields, type Settings, withSetting } from "../../shell/SettingField";
import { Searchable, searchableIn } from "../../sweeps/form/Searchable";
import { type Task, taskView } from "../../tasks/registry";
import { useSetup } from "../setup";
import { changesIn, FormSection } from "./FormSection";

type Kinds = { type: string; config: Schema; tasks?: string[] }[];

const SCHEDULE_LABELS: Record<string, string> = {
  Constant: "Constant, after a warm-up",
  StepLR: "Steps",
  ExponentialLR: "Exponential",
  CosineAnnealingLR: "Cosine",
  OneCycleLR: "One cycle",
  ReduceLROnPlateau: "On a plateau",
};

export function schemaOf(kinds: Kinds, settings: Settings | null | undefined): Schema | undefined {
  return kinds.find(({ type }) => type === settings?.type)?.config;
}

export function optimizerOf({ optimizer }: { optimizer?: Settings }): Settings {
  return optimizer ?? { type: "Adam" };
}

export function OptimizerSection({ options }: { options: JobOptions }) {
  const [setup, change] = useSetup();
  const optimizer = optimizerOf(setup);
  const schema = schemaOf(options.optimizers, optimizer);
  const summary = [changesIn(optimizer, schema, ["type", "lr"]), changesIn(setup.clipping)].filter(Boolean);
  return (
    <FormSection
      title="Optimizer and clipping"
      holds={["optimizer.", "clipping."]}
      summary={summary.join(", ") || "Defaults"}
    >
      <SettingFields
        schema={schema}
        values={optimizer}
        omit={["lr"]}
        wrap={searchableIn("optimizer")}
        onChange={(optimizer) => change({ optimizer })}
      />
      <SettingFields
        schema={options.clipping}
        values={setup.clipping}
        placeholder="No clipping"
        wrap={searchableIn("clipping")}
        onChange={(clipping) => change({ clipping: orNothing(clipping) })}
      />
    </FormSection>
  );
}

interface LossFieldsProps {
  kinds: Kinds;
  task: Task | null | undefined;
  loss: Settings | null | undefined;
  onChange: (loss: Settings | undefined) => void;
}

export function LossFields({ kinds, task, loss, onChange }: LossFieldsProps) {
  const suited = kinds.filter(
    ({ type, tasks }) => type === loss?.type || !task || !tasks || tasks.includes(task),
  );
  const isBalanced = loss?.weight === "balanced";
  const schema = schemaOf(kinds, loss);
  const canBalance = loss?.type ? !!schema?.properties?.weight : !task || taskView(task).chooses === "class";
  return (
    <>
      <Searchable path="loss.type">
        <Select
          label="Loss function"
          placeholder="Follows from the task"
          clearable
          data={suited.map(({ type }) => type)}
          value={(loss?.type as string | undefined) ?? null}
          onChange={(type) => onChange(type ? { type } : undefined)}
        />
      </Searchable>
      {canBalance && (
        <Searchable path="loss.weight">
          <Checkbox
            label="Balance the classes"
            description="A rare class counts as much as a common one."
            checked={isBalanced}
            onChange={() =>
              onChange(orNothing(withSetting(loss, "weight", isBalanced ? undefined : "balanced")))
            }
          />
        </Searchable>
      )}
      <SettingFields
        schema={schema}
        values={loss}
        // The switch above has the mark for the weights.
        wrap={(key, field) => (key === "weight" ? field : searchableIn("loss")(key, field))}
        omit={isBalanced ? ["weight", "pos_weight"] : []}
        onChange={onChange}
      />
    </>
  );
}

export function LossSection({ options }: { options: JobOptions }) {
  const [{ loss, loss_weight, data }, change] = useSetup();
  const terms = termsOf(useGraph());
  const isWeighed = terms.length > 0 || (loss_weight ?? 1) !== 1;
  const summary = [loss?.type, changesIn(loss, schemaOf(options.losses, loss), ["type"])].filter(Boolean);
  const usual = summary.join(", ") || (isWeighed ? "The task’s" : "Follows from the task");
  const parts = loss_weight === 0 ? terms : [usual, ...terms];
  if (data?.targets && !isWeighed) return null;
  return (
    <FormSection title="Loss" holds={["loss.", "loss_weight"]} summary={parts.join(" + ")}>
      {!data?.targets && (
        <LossFields
          kinds={options.losses}
          task={data?.task}
          loss={loss}
          onChange={(loss) => change({ loss })}
        />
      )}
      {isWeighed && (
        <Searchable path="loss_weight">
          <SettingField<number>
            label="Weight of the task’s loss"
            schema={{ type: "number", minimum: 0, default: 1, description: "0 trains on the terms alone." }}
            value={loss_weight}
            onChange={(loss_weight) => change({ loss_weight })}
          />
        </Searchable>
      )}
      {terms.length > 0 && (
        <Text size="xs" c="dimmed">
          The canvas adds {formatList(terms)}. Select a term there to set its weight.
        </Text>
      )}
    </FormSection>
  );
}

/** Returns a schedule that works as it stands: the settings that have no default start at values that suit the job. */
function startOf(type: string, epochs: number, optimizer: Settings): Settings {
  if (type === "StepLR") return { type, step_size: Math.ceil(epochs / 3) };
  if (type === "ExponentialLR") return { type, gamma: 0.9 };
  return suitedTo(optimizer, { type });
}

/** Returns a schedule that suits the optimizer, as Adagrad has no momentum to cycle. */
export function suitedTo(optimizer: Settings, schedule: Settings): Settings {
  const cannotCycle = schedule.type === "OneCycleLR" && optimizer.type === "Adagrad";
  return cannotCycle ? { ...schedule, cycle_momentum: false } : schedule;
}

export function ScheduleSection({ options, epochs }: { options: JobOptions; epochs: number }) {
  const [setup, change] = useSetup();
  const { schedule } = setup;
  const labelOf = (type: string) => SCHEDULE_LABELS[type] ?? type;
  return (
    <FormSection
      title="Schedule"
      holds={["schedule."]}
      summary={schedule ? labelOf(String(schedule.type)) : "A constant rate"}
    >
      <Searchable path="schedule.type">
        <Select
          label="Learning rate schedule"
          placeholder="None"
          clearable
          data={options.schedules.map(({ type }) => ({ value: type, label: labelOf(type) }))}
          value={schedule ? String(schedule.type) : null}
          onChange={(type) =>
            change({ schedule: type ? startOf(type, epochs, optimizerOf(setup)) : undefined })
          }
        />
      </Searchable>
      <SettingFields
        schema={schemaOf(options.schedules, schedule)}
        values={schedule}
        wrap={searchableIn("schedule")}
        onChange={(schedule) => change({ schedule })}
      />
    </FormSection>
  );
}

export function MonitorField(labels: { label: string; description: string }) {
  const [{ monitor }, change] = useSetup();
  const labelled = useLabelled();
  const measured = useQuery(jobsQuery(useSession().model.id)).data?.[0]?.monitors;
  return (
    <Autocomplete
      {...labels}
      {...labelled(labels.label)}
      placeholder="val_loss"
      data={measured ?? ["val_loss", "val_accuracy", "val_auc", "val_f1", "val_rmse", "val_mae", "val_r2"]}
      filter={({ options }) => options}
      value={monitor ?? ""}
      onChange={(name) => change({ monitor: name || undefined })}
    />
  );
}

export function StoppingSection({ options }: { options: JobOptions }) {
  const [{ early_stopping, monitor }, change] = useSetup();
  const schema: Schema = options.early_stopping;
  const patience = early_stopping?.patience ?? schema.properties?.patience?.default;
  const summary = `${early_stopping ? `After ${patience} with no gain` : "Off"}, by ${monitor ?? "val_loss"}`;
  return (
    <FormSection title="Early stopping" holds={["early_stopping.", "monitor"]} summary={summary}>
      <MonitorField label="Metric to watch" description="It also picks the best checkpoint." />
      <Checkbox
        label="Stop when it no longer improves"
        checked={!!early_stopping}
        onChange={() => change({ early_stopping: early_stopping ? undefined : {} })}
      />
      {early_stopping && (
        <SettingFields
          schema={schema}
          values={early_stopping}
          wrap={searchableIn("early_stopping")}
          onChange={(early_stopping) => change({ early_stopping })}
        />
      )}
    </FormSection>
  );
}
