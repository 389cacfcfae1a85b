import { Button, Select, SimpleGrid, Stack } from "@mantine/core";
import { useMutation, useQuery } from "@tanstack/react-query";
import { type FormEvent, useState } from "react";
import { api, reply } from "../api/client";
import { datasetsQuery, ofCheckpoint } from "../api/queries";
import type { EvaluateRequest } from "../api/types";
import { CopyCurl } from "../shell/CopyCurl";
import { counted, titleOf } from "../shell/format";
import { Warnings } from "../shell/Message";
import { Section } from "../shell/Page";
import { COUNT, SettingField } from "../shell/SettingField";
import { Empty, Failure, Waiting } from "../shell/states";
import { Scores } from "../training/Scores";
import { scriptPath } from "./actions";
import { type ScoringProps, Threshold } from "./Threshold";

type Split = NonNullable<EvaluateRequest["split"]>;

export function Evaluate({ checkpoint, signature }: ScoringProps) {
  const datasets = useQuery(datasetsQuery).data?.filter(({ status }) => status === "ready") ?? [];
  const [chosen, setChosen] = useState<Partial<EvaluateRequest>>({});
  const change = (changed: Partial<EvaluateRequest>) => setChosen({ ...chosen, ...changed });
  const dataset = datasets.find(({ id }) => id === (chosen.dataset_id ?? signature.dataset_id));
  const isOwn = dataset !== undefined && dataset.id === signature.dataset_id;
  const own = Object.keys(dataset?.splits ?? {});
  const splits = [...new Set([...(isOwn ? ["train", "validation"] : []), ...own])] as Split[];
  // All the rows of the job's own data would flatter the model, since it has seen most of them.
  const fair = isOwn && !own.includes("test") && "val_loss" in checkpoint.metrics ? "validation" : undefined;
  const body = dataset && { split: fair as Split | undefined, ...chosen, dataset_id: dataset.id };
  const evaluation = useMutation({
    mutationFn: (body: EvaluateRequest) =>
      reply(api.POST("/api/checkpoints/{ref}/evaluate", { ...ofCheckpoint(checkpoint.id), body })),
  });
  function submit(event: FormEvent) {
    event.preventDefault();
    if (body) evaluation.mutate(body);
  }
  const result = evaluation.data;
  const command = body && (
    <CopyCurl request={{ method: "POST", path: `${scriptPath(checkpoint)}/evaluate`, body }} />
  );
  return (
    <div className="halves">
      <Section title="Rows to score" actions={command}>
        <Stack component="form" gap="sm" align="flex-start" onSubmit={submit}>
          <SimpleGrid cols={2} spacing="xs" w="100%">
            <Select
              label="Dataset"
              placeholder="Choose a dataset"
              nothingFoundMessage="None. Add one under Datasets."
              searchable
              limit={200}
              data={datasets.map(({ id, name }) => ({ value: String(id), label: name }))}
              value={dataset ? String(dataset.id) : null}
              onChange={(id) => setChosen({ dataset_id: Number(id), threshold: chosen.threshold })}
            />
            <Select<Split>
              label="Split"
              placeholder={own.includes("test") ? "Test" : "All rows"}
              clearable
              data={splits.map((value) => ({ value, label: titleOf(value) }))}
              value={body?.split ?? null}
              onChange={(split) => change({ split: split ?? undefined })}
            />
            <SettingField<number>
              label="Batch size"
              schema={COUNT}
              value={chosen.batch_size}
              onChange={(batch_size) => change({ batch_size })}
            />
            <Threshold
              signature={signature}
              value={chosen.threshold ?? undefined}
              onChange={(threshold) => change({ threshold })}
            />
          </SimpleGrid>
          <Button type="submit" disabled={!body || evaluation.isPending}>
            Evaluate
          </Button>
        </Stack>
      </Section>
      <Section title={result ? `On ${counted(result.rows, `${result.split ?? ""} row`.trim())}` : "Scores"}>
        {evaluation.isIdle && (
          <Empty title="Not evaluated yet">Choose rows whose answers are known, then evaluate.</Empty>
        )}
        {evaluation.isPending && (
          <Stack p="xl">
            <Waiting label="Scoring the rows" />
          </Stack>
        )}
        {evaluation.error && <Failure title="These rows could not be scored" error={evaluation.error} />}
        {result && (
          <>
            <Warnings texts={result.warnings} />
            <Scores heading="This checkpoint" metrics={result.metrics} baseline={result.baseline} />
          </>
        )}
      </Section>
    </div>
  );
}
