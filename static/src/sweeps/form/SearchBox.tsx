/** Shows the part of the training form that makes it a search. */

import { Accordion, Button, Group, Select, SimpleGrid, Text } from "@mantine/core";
import { IconAdjustmentsSearch } from "@tabler/icons-react";
import { useCheck } from "../../editor/report";
import { counted, formatCompact } from "../../shell/format";
import { COUNT, SettingField } from "../../shell/SettingField";
import { FormSection } from "../../training/form/FormSection";
import { MonitorField } from "../../training/form/LearningSections";
import { useSetup } from "../../training/setup";
import { ARGS, combinations, SAMPLERS, settingTitle } from "../space";
import { DimensionFields, Refused } from "./DimensionFields";
import { useMarks } from "./marks";
import { type SearchPlan, type SweepRefusal, usualSampler, usualTrials } from "./request";

const FIRST_ARGS = ["width", "depth", "dropout", "activation"].map((name) => ARGS + name);

function usePlan(): [SearchPlan, (change: Partial<SearchPlan>) => void] {
  const [{ search = { space: {} } }, change] = useSetup();
  return [{ ...search, space: useMarks().space }, (changed) => change({ search: { ...search, ...changed } })];
}

export function SearchBox({ refusal }: { refusal: SweepRefusal | undefined }) {
  const { hyperparameters, mark } = useMarks();
  const [plan, change] = usePlan();
  const paths = Object.keys(plan.space);
  const refusalOf = (field: string) => (refusal?.field === field ? refusal.message : undefined);
  if (paths.length === 0) {
    return (
      <Button
        variant="subtle"
        size="compact-xs"
        style={{ alignSelf: "start" }}
        ml={-6}
        leftSection={<IconAdjustmentsSearch size={14} />}
        onClick={() => mark("optimizer.lr", "batch_size", ...FIRST_ARGS)}
      >
        Search for better settings
      </Button>
    );
  }
  const total = combinations(plan.space);
  const others = [...hyperparameters.keys()].filter((path) => !paths.includes(path));
  return (
    <section className="search-box" aria-label="Search">
      <div>
        <Group justify="space-between">
          <h2 className="eyebrow">Search</h2>
          <Button variant="subtle" size="compact-xs" mr={-4} onClick={() => change({ space: {} })}>
            Clear
          </Button>
        </Group>
        <Text size="xs" c="dimmed">
          Trains the model many times with different values for these, to find the best.
        </Text>
      </div>
      {paths.map((path) => (
        <DimensionFields key={path} path={path} refusal={refusalOf(path)} />
      ))}
      <SimpleGrid cols={2} spacing="xs">
        <Select
          label="Also search"
          placeholder="Another setting"
          searchable
          comboboxProps={{ keepMounted: false, width: 220, position: "bottom-start" }}
          data={others.map((path) => ({ value: path, label: settingTitle(path) }))}
          value={null}
          onChange={(path) => path && mark(path)}
        />
        <SettingField<number>
          label="Trials"
          schema={{
            ...COUNT,
            default: usualTrials(plan.space),
            description: total === undefined ? "Each is one run." : `Of ${counted(total, "combination")}.`,
          }}
          value={plan.trials}
          onChange={(trials) => change({ trials })}
        />
      </SimpleGrid>
      <Refused message={refusalOf("trials")} />
      <Accordion className="form-sections" order={3} keepMounted={false} transitionDuration={0}>
        <Options />
      </Accordion>
    </section>
  );
}

function Options() {
  const [plan, change] = usePlan();
  const { report } = useCheck();
  const { sampler = usualSampler(plan), stop_poor_trials = true, max_parameters, max_multiply_adds } = plan;
  const summary = [
    SAMPLERS[sampler].title,
    stop_poor_trials && "stops poor trials",
    (max_parameters || max_multiply_adds) && "size limit",
  ];
  const budget = (now: number | undefined) => ({
    ...COUNT,
    description: report?.valid && now !== undefined ? `The canvas has ${formatCompact(now)}.` : undefined,
  });
  return (
    <FormSection title="Search options" summary={summary.filter(Boolean).join(", ")}>
      <Select<keyof typeof SAMPLERS>
        label="How to pick values"
        description={SAMPLERS[sampler].about}
        data={(["tpe", "random", "grid"] as const).map((value) => ({ value, label: SAMPLERS[value].title }))}
        value={sampler}
        onChange={(picked) => change({ sampler: picked ?? undefined })}
      />
      <MonitorField label="Score the trials by" description="It is also the metric that each run watches." />
      <SettingField<boolean>
        label="Stop poor trials early"
        schema={{ type: "boolean", default: true, description: "Saves time, but may miss a slow starter." }}
        value={plan.stop_poor_trials}
        onChange={(stop_poor_trials) => change({ stop_poor_trials })}
      />
      <SimpleGrid cols={2} spacing="xs">
        <SettingField<number>
          label="Most parameters"
          placeholder="No limit"
          schema={budget(report?.parameter_count)}
          value={max_parameters}
          onChange={(max_parameters) => change({ max_parameters })}
        />
        <SettingField<number>
          label="Most multiply-adds"
          placeholder="No limit"
          schema={budget(report?.multiply_adds)}
          value={max_multiply_adds}
          onChange={(max_multiply_adds) => change({ max_multiply_adds })}
        />
      </SimpleGrid>
      <Text size="xs" c="dimmed" mt={-4}>
        Parameters measure a model’s size, and multiply-adds its work for one prediction. A model over a limit
        is stepped over, and costs no trial.
      </Text>
    </FormSection>
  );
}
