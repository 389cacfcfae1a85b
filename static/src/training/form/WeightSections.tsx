/** Shows the sections for weight averaging, and for layers that learn at a rate of their own. */

import { Checkbox, Fieldset, MultiSelect, Stack } from "@mantine/core";
import type { JobOptions } from "../../api/types";
import { formatList } from "../../shell/format";
import { useLabelled } from "../../shell/refusals";
import { orNothing, SettingFields } from "../../shell/SettingField";
import { searchableIn } from "../../sweeps/form/Searchable";
import { useRates } from "../rates";
import { useSetup } from "../setup";
import { changesIn, FormSection } from "./FormSection";
import { useWeightPaths } from "./ModelSections";

export function AveragingSection({ options }: { options: JobOptions }) {
  const [{ averaging }, change] = useSetup();
  return (
    <FormSection
      title="Weight averaging"
      holds={["averaging."]}
      summary={averaging ? changesIn(averaging) || "On" : "Off"}
    >
      <Checkbox
        label="Keep a moving average of the weights"
        description="It is what is validated and saved, and is usually a little better."
        checked={!!averaging}
        onChange={() => change({ averaging: averaging ? undefined : {} })}
      />
      {averaging && (
        <SettingFields
          schema={options.averaging}
          values={averaging}
          wrap={searchableIn("averaging")}
          onChange={(averaging) => change({ averaging })}
        />
      )}
    </FormSection>
  );
}

export function GroupsSection({ options }: { options: JobOptions }) {
  const [, change] = useSetup();
  const groups = useRates() ?? {};
  const chosen = Object.keys(groups);
  const labelled = useLabelled();
  const choose = (paths: string[]) =>
    change({ param_groups: orNothing(Object.fromEntries(paths.map((path) => [path, groups[path] ?? {}]))) });
  return (
    <FormSection
      title="Rates by layer"
      holds={["param_groups"]}
      summary={formatList(chosen, 2) || "All alike"}
    >
      <MultiSelect
        {...labelled("Layers with their own rate")}
        placeholder={chosen.length > 0 ? undefined : "No layer"}
        searchable
        data={[...new Set([...useWeightPaths(), ...chosen])]}
        value={chosen}
        onChange={choose}
      />
      {chosen.map((path) => (
        <Fieldset key={path} legend={path} p="xs" pt={2} fz="xs">
          <Stack gap="xs">
            <SettingFields
              schema={options.param_group}
              values={groups[path]}
              onChange={(group) => change({ param_groups: { ...groups, [path]: group } })}
            />
          </Stack>
        </Fieldset>
      ))}
    </FormSection>
  );
}
