import { Select, SimpleGrid, Text } from "@mantine/core";
import { useMutation, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { datasetsQuery, unlabelledQuery } from "../api/queries";
import type { EvaluateRequest } from "../api/types";
import { DataDrop } from "../data/DataDrop";
import { heldOutSplit } from "../evaluations/actions";
import { EvaluationList } from "../evaluations/EvaluationsPage";
import { startEvaluation } from "../evaluations/queries";
import { navigate } from "../shell/address";
import { CopyAsCode } from "../shell/CopyAsCode";
import { Form, Submit } from "../shell/Form";
import { titleOf } from "../shell/format";
import { Section } from "../shell/Page";
import { Refusals } from "../shell/refusals";
import { COUNT, SettingField } from "../shell/SettingField";
import { Empty, Failure } from "../shell/states";
import { type ScoringProps, Threshold } from "./Threshold";

type Split = NonNullable<EvaluateRequest["split"]>;

export function Evaluate({ checkpoint, signature }: ScoringProps) {
  const datasets = useQuery(datasetsQuery).data?.filter(({ status }) => status === "ready") ?? [];
  const [chosen, setChosen] = useState<Partial<EvaluateRequest>>({});
  const change = (changed: Partial<EvaluateRequest>) => setChosen({ ...chosen, ...changed });
  const dataset = datasets.find(({ id }) => id === (chosen.dataset_id ?? signature.dataset_id));
  const isOwn = dataset !== undefined && dataset.id === signature.dataset_id;
  const unlabelled = useQuery(unlabelledQuery(checkpoint.id)).data;
  const isTestUnlabelled = isOwn && Boolean(unlabelled?.rows);
  const own = Object.keys(dataset?.splits ?? {}).filter((split) => split !== "test" || !isTestUnlabelled);
  const splits = [...new Set([...(isOwn ? ["train", "validation"] : []), ...own])] as Split[];
  // The server takes the held-out rows by default, and refuses where there are none.
  const { metrics } = checkpoint;
  const isAllLearnt =
    isOwn && "loss" in metrics && !("val_loss" in metrics) && !heldOutSplit(dataset, unlabelled);
  const body = dataset && {
    split: isAllLearnt ? ("train" as Split) : undefined,
    ...chosen,
    checkpoint_id: checkpoint.id,
    dataset_id: dataset.id,
  };
  const evaluation = useMutation({
    mutationFn: startEvaluation,
    onSuccess: ({ id }) => navigate(`/evaluations/${id}`),
  });
  const isAnswered = JSON.stringify(evaluation.variables) === JSON.stringify(body);
  const choose = (dataset_id: number) => setChosen({ dataset_id, threshold: chosen.threshold });
  const command = body && <CopyAsCode request={{ method: "POST", path: "/evaluations", body }} />;
  return (
    <div className="halves">
      <Section title="Rows to score" actions={command}>
        <Form gap="sm" align="flex-start" action={body && ((until) => evaluation.mutate(body, until))}>
          <SimpleGrid cols={2} spacing="xs" w="100%">
            <Select
              label="Dataset"
              placeholder="Choose a dataset"
              nothingFoundMessage="None. Drop a file below."
              searchable
              limit={200}
              data={datasets.map(({ id, name }) => ({ value: String(id), label: name }))}
              value={dataset ? String(dataset.id) : null}
              onChange={(id) => choose(Number(id))}
            />
            <Select<Split>
              label="Split"
              placeholder={own.includes("test") ? "Test" : "Held-out rows"}
              description={
                body?.split === "train"
                  ? "It learnt from these, so they flatter it"
                  : "Only rows that it never learnt from"
              }
              inputWrapperOrder={["label", "input", "description"]}
              clearable
              data={splits.map((value) => ({ value, label: titleOf(value) }))}
              value={body?.split ?? null}
              onChange={(split) => change({ split: split ?? undefined })}
            />
            <Refusals value={isAnswered ? [evaluation.error?.message] : []}>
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
            </Refusals>
          </SimpleGrid>
          <Submit disabled={!body || evaluation.isPending}>Evaluate</Submit>
        </Form>
        {evaluation.error && <Failure title="These rows cannot be scored" error={evaluation.error} />}
        <Text size="xs" c="dimmed" mt="xs">
          Or score a new file whose answers are known. It is kept as a dataset, and chosen above.
        </Text>
        <DataDrop onUploaded={({ id }) => choose(id)} />
      </Section>
      <EvaluationList
        filter={{ checkpoint_id: checkpoint.id }}
        empty={
          <Empty title="Not evaluated yet">Choose rows whose answers are known, for an error analysis.</Empty>
        }
      />
    </div>
  );
}
