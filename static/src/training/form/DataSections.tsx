/** Shows the sections of settings about the data. */

import { Select, SimpleGrid, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { Fragment } from "react";
import { jobOptionsQuery } from "../../api/queries";
import type { JobData } from "../../api/types";
import { columnsOfType } from "../../data/columns";
import { columnNames } from "../../data/describe";
import { COLUMN_PICKER } from "../../data/TargetFields";
import { formatShare } from "../../shell/format";
import { useLabelled } from "../../shell/refusals";
import { orNothing, SettingField, SettingFields, withSetting } from "../../shell/SettingField";
import { Searchable, searchableIn } from "../../sweeps/form/Searchable";
import { taskView } from "../../tasks/registry";
import { useSetup } from "../setup";
import { type DataProps, useDataChange, useInputNames } from "./data";
import { changesIn, FormSection } from "./FormSection";
import { augmentationSchema, preprocessSchema } from "./preprocessing";

const VALIDATION = 0.1;
const MAX_FOLDS = 20;

export function ValidationSection({ dataset, data }: DataProps) {
  const change = useDataChange(data);
  const [{ folds }, changeSetup] = useSetup();
  const share = data.validation ?? VALIDATION;
  const labelled = useLabelled();
  const by = data.group ?? data.time ?? (taskView(data.task).isTimed && "time");
  const part = folds ? `${folds} folds` : formatShare(share);
  const held =
    "validation" in dataset.splits && !folds ? "The data’s own split" : `${part}${by ? `, by ${by}` : ""}`;
  const picker = { ...COLUMN_PICKER, clearable: true, placeholder: "No column" };
  return (
    <FormSection
      title="Validation"
      holds={["data.validation", "data.group", "folds"]}
      summary={share === 0 ? "None" : held}
    >
      <SimpleGrid cols={2} spacing="xs">
        <SettingField<number>
          label="Share to hold out"
          schema={{
            type: "number",
            minimum: 0,
            exclusiveMaximum: 1,
            default: VALIDATION,
            description: folds
              ? "With folds, it counts only when the latest rows are held out."
              : "0 turns validation off.",
          }}
          value={data.validation}
          onChange={(validation) => change({ validation })}
        />
        <SettingField<number>
          label="Folds"
          schema={{
            type: "integer",
            minimum: 2,
            maximum: MAX_FOLDS,
            description: "Trains so many networks, each without one fold, and keeps them as an ensemble.",
          }}
          value={folds ?? undefined}
          onChange={(folds) => changeSetup({ folds })}
        />
        <Select
          {...picker}
          {...labelled("Keep together by")}
          description="Rows with one value stay in one split."
          data={columnNames(dataset)}
          value={data.group ?? null}
          onChange={(group) => change({ group, time: group ? undefined : data.time })}
        />
        <Select
          {...picker}
          label="Hold out the latest by"
          data={columnsOfType(dataset, "date", "number")}
          value={data.time ?? null}
          onChange={(time) => change({ time, group: time ? undefined : data.group })}
        />
      </SimpleGrid>
    </FormSection>
  );
}

export function PreprocessingSection(props: DataProps) {
  const { data } = props;
  const change = useDataChange(data);
  const names = useInputNames(data.preprocess);
  const usual = useSetup()[0].init_from ? "The checkpoint’s, or fitted" : "Fitted to the data";
  const changes = [
    data.normalize === false && "no scaling",
    ...Object.values(data.preprocess ?? {}).map((one) => changesIn(one)),
  ];
  type Preprocess = NonNullable<JobData["preprocess"]>[string];
  return (
    <FormSection
      title="Preprocessing"
      holds={["data.normalize", "data.preprocess."]}
      summary={changes.filter(Boolean).join(", ") || usual}
    >
      <Searchable path="data.normalize">
        <SettingField<boolean>
          label="Scale numbers and targets"
          schema={{
            type: "boolean",
            default: true,
            description: "To mean 0 and deviation 1 on the training rows.",
          }}
          value={data.normalize}
          onChange={(normalize) => change({ normalize })}
        />
      </Searchable>
      {names.map((name) => (
        <Fragment key={name}>
          {names.length > 1 && <Text size="xs" fw={600} mb={-6}>{`Input ${name}`}</Text>}
          <SettingFields<Preprocess>
            schema={preprocessSchema(props, name)}
            values={data.preprocess?.[name]}
            wrap={searchableIn(`data.preprocess.${name}`)}
            onChange={(values) =>
              change({ preprocess: withSetting(data.preprocess, name, orNothing(values)) })
            }
          />
        </Fragment>
      ))}
    </FormSection>
  );
}

export function AugmentationSection({ dataset }: DataProps) {
  const [{ augmentation }, change] = useSetup();
  const schema = useQuery(jobOptionsQuery).data?.augmentation;
  if (!augmentation && columnsOfType(dataset, "image", "audio").length === 0) return null;
  return (
    <FormSection
      title="Augmentation"
      holds={["augmentation."]}
      summary={changesIn(augmentation, schema) || "None"}
    >
      <SettingFields
        schema={schema && augmentationSchema(schema, dataset, augmentation)}
        values={augmentation}
        wrap={searchableIn("augmentation")}
        placeholder="None"
        onChange={(values) => change({ augmentation: changesIn(values, schema) ? values : undefined })}
      />
    </FormSection>
  );
}
