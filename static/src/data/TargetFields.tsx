/** Asks what to learn from a dataset, in the same way for the suggestion and the job form. */

import { MultiSelect, Select, SimpleGrid } from "@mantine/core";
import type { ReactNode } from "react";
import type { Dataset, JobData } from "../api/types";
import { useLabelled } from "../shell/refusals";
import { COUNT, SettingField } from "../shell/SettingField";
import { TASKS, type Task, taskView } from "../tasks/registry";
import { columnsOfType, listed } from "./columns";
import { columnNames } from "./describe";

export type TargetChoice = Pick<JobData, "target" | "task">;

/** Makes a list of columns searchable, since thousands cannot be scrolled. */
export const COLUMN_PICKER = { searchable: true, limit: 200, nothingFoundMessage: "No column matches" };

function packed(names: string[]): TargetChoice["target"] {
  return names.length > 1 ? names : names[0];
}

export function TargetFields({
  dataset,
  choice,
  onChange,
}: {
  dataset: Dataset;
  choice: TargetChoice;
  onChange: (choice: TargetChoice) => void;
}) {
  const targets = listed(choice.target);
  const labelled = useLabelled();
  const shared = { ...COLUMN_PICKER, ...labelled("Column to predict"), data: columnNames(dataset) };
  const { hasNoTarget, takesSeveral, about } = taskView(choice.task);
  function setTask(task: Task | null) {
    const view = taskView(task);
    const kept = view.hasNoTarget ? [] : view.takesSeveral ? targets : targets.slice(0, 1);
    onChange({ task: task ?? undefined, target: packed(kept) });
  }
  return (
    <>
      {takesSeveral || targets.length > 1 ? (
        <MultiSelect
          {...shared}
          placeholder={targets.length > 0 ? undefined : "Choose one or more"}
          value={targets}
          onChange={(names) => onChange({ task: choice.task, target: packed(names) })}
        />
      ) : (
        <Select
          {...shared}
          disabled={hasNoTarget}
          placeholder={hasNoTarget ? "None is needed" : "Choose a column"}
          value={targets[0] ?? null}
          onChange={(target) => onChange({ task: undefined, target })}
        />
      )}
      <Select<Task>
        {...labelled("Task")}
        placeholder="Follows from the column"
        description={about}
        clearable
        data={[...TASKS].map(([value, { label }]) => ({ value, label }))}
        value={choice.task ?? null}
        onChange={setTask}
      />
    </>
  );
}

type Timing = Pick<JobData, "time" | "horizon" | "series" | "known" | "season">;

export function TimingFields({
  dataset,
  timing,
  onChange,
  usualHorizon,
  targets,
  noSeries = "One series",
  children,
}: {
  dataset: Dataset;
  timing: Timing;
  onChange: (change: Timing) => void;
  /** Gives the rows ahead where none are typed, once that is known. */
  usualHorizon: number | null | undefined;
  targets: string[];
  /** Says what it means to name no series. */
  noSeries?: string;
  children?: ReactNode;
}) {
  const labelled = useLabelled();
  return (
    <SimpleGrid cols={2} spacing="xs">
      <Select
        {...COLUMN_PICKER}
        {...labelled("Time column")}
        placeholder="Automatic"
        clearable
        data={columnsOfType(dataset, "date", "number")}
        value={timing.time ?? null}
        onChange={(time) => onChange({ time: time ?? undefined })}
      />
      <SettingField<number>
        label="Rows ahead"
        schema={{ ...COUNT, default: usualHorizon }}
        value={timing.horizon}
        onChange={(horizon) => onChange({ horizon })}
      />
      <MultiSelect
        {...COLUMN_PICKER}
        {...labelled("A series for each")}
        placeholder={timing.series ? undefined : noSeries}
        data={columnNames(dataset)}
        value={listed(timing.series)}
        onChange={(names) => onChange({ series: packed(names) })}
      />
      <SettingField<number>
        label="Rows in a season"
        schema={COUNT}
        placeholder="Automatic"
        value={timing.season}
        onChange={(season) => onChange({ season })}
      />
      <MultiSelect
        {...COLUMN_PICKER}
        {...labelled("Known ahead")}
        className="whole-row"
        description="Columns whose coming values you can give, such as promotions, holidays or opening."
        placeholder={listed(timing.known).length > 0 ? undefined : "None"}
        data={columnsOfType(dataset, "number", "category").filter((name) => !targets.includes(name))}
        value={listed(timing.known)}
        onChange={(known) => onChange({ known })}
      />
      {children}
    </SimpleGrid>
  );
}
