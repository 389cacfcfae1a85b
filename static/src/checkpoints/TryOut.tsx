/** Tries a checkpoint on what a person types or drops. */

import { SimpleGrid, Stack, Text } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useMemo, useState } from "react";
import { api, reply } from "../api/client";
import { datasetQuery, ofCheckpoint, trainedModelQuery, unlabelledQuery } from "../api/queries";
import type { Model, Predictions, Signature } from "../api/types";
import { Cell } from "../data/Cell";
import { heldOutSplit } from "../evaluations/actions";
import { ColumnImportance } from "../explain/ColumnImportance";
import { EnteredSampleExplanation } from "../explain/Explanation";
import { CopyAsCode } from "../shell/CopyAsCode";
import { FaultScope, useFaults } from "../shell/faults";
import { Warnings } from "../shell/Message";
import { Facts, Section } from "../shell/Page";
import { Empty, Failure, Loaded, Waiting } from "../shell/states";
import { SoundField } from "../sound/SoundField";
import { Windows } from "../sound/Windows";
import { KeepThreshold } from "../updating/KeepThreshold";
import { Activation, LookInside } from "./Activation";
import { Answer } from "./Answer";
import { scriptPath } from "./actions";
import { useEnteredSample } from "./enteredSamples";
import { ForecastCharts } from "./ForecastCharts";
import { ForecastFields, forecastRows, futureInputs, isFilled } from "./ForecastFields";
import { RowFields } from "./RowFields";
import { firstImage, type Input, rowOf, type TypedRow, typedOf } from "./rows";
import { type Taken, TakeRows } from "./TakeRows";
import { type ScoringProps, Threshold } from "./Threshold";

const TYPING_PAUSE_MS = 250;

/** Returns the inputs of weights with no preprocessing, which take each Input's own numbers. */
function tensorInputs({ report }: Model): Input[] {
  return report.layers
    .filter(({ path, type }) => type === "Input" && !path.includes("."))
    .map(({ path, output_shapes }) => ({
      column: path,
      type: "array",
      shape: output_shapes?.[0] ?? [1],
      classes: null,
    }));
}

export function TryOut(props: ScoringProps) {
  return (
    <Loaded query={useQuery(trainedModelQuery(props.checkpoint))} what="the model">
      {(model) => <TryOutForm {...props} model={model} />}
    </Loaded>
  );
}

function TryOutForm({ checkpoint, signature, model }: ScoringProps & { model: Model }) {
  const { window, dataset_id } = signature;
  const dataset = useQuery({ ...datasetQuery(dataset_id ?? 0), enabled: dataset_id !== null }).data;
  const unlabelled = useQuery(unlabelledQuery(checkpoint.id)).data;
  const inputs = useMemo(() => {
    // The signature goes Input by Input, but a person knows the columns in the table's order.
    const names = dataset?.columns.map(({ name }) => name) ?? [];
    const place = ({ column }: Input) => names.indexOf(column);
    return (
      signature.inputs?.toSorted((one, other) => (window ? 0 : place(one) - place(other))) ??
      tensorInputs(model)
    );
  }, [signature, model, dataset, window]);
  const [entered, keep] = useEnteredSample(checkpoint);
  const rows = useMemo<TypedRow[]>(() => entered?.rows ?? Array(window ?? 1).fill({}), [entered, window]);
  const future = useMemo<TypedRow[]>(
    () => entered?.future ?? Array(signature.known.length > 0 ? (signature.horizon ?? 0) : 0).fill({}),
    [entered, signature],
  );
  const sent = useMemo(
    () => (window ? forecastRows(rows, future, signature) : rows),
    [window, rows, future, signature],
  );
  const [threshold, setThreshold] = useState<number>();
  const [layers, setLayers] = useState<string[]>([]);
  const body = useMemo(() => {
    const cells = sent.map((row) => rowOf(row, inputs));
    const tensors = Object.fromEntries(
      Object.entries(cells[0] ?? {}).map(([name, sample]) => [name, [sample]]),
    );
    return {
      ...(signature.inputs ? { rows: cells } : { tensors }),
      threshold,
      layers: layers.length > 0 ? layers : undefined,
    };
  }, [sent, inputs, signature, threshold, layers]);
  const isWhole = inputs.every(
    ({ column, type }) => !["image", "audio", "array"].includes(type) || rows[0]?.[column],
  );
  const { faults, report } = useFaults();
  const isBegun = faults.length === 0 && isWhole && rows.filter(isFilled).length >= (signature.min_rows ?? 1);
  const [asked] = useDebouncedValue(isBegun ? body : undefined, TYPING_PAUSE_MS);
  const result = useQuery({
    queryKey: ["prediction", checkpoint.id, asked],
    queryFn: async () => ({
      ...(await reply(
        api.POST("/api/checkpoints/{ref}/predict", { ...ofCheckpoint(checkpoint.id), body: asked ?? {} }),
      )),
      // An answer stays in view while the next is on its way, and must stay on its own image.
      image: asked && "rows" in asked ? firstImage(asked.rows[0], inputs) : undefined,
    }),
    enabled: asked !== undefined,
    placeholderData: keepPreviousData,
    staleTime: Number.POSITIVE_INFINITY,
    gcTime: 0,
  });
  function take(taken: Taken) {
    const typed = (items: Taken["rows"], fields: Input[]) =>
      items.map((item) => Object.fromEntries(fields.map(({ column }) => [column, typedOf(item[column])])));
    keep({
      rows: typed(taken.rows, inputs),
      future: taken.future?.length ? typed(taken.future, futureInputs(inputs, signature)) : undefined,
      taken: taken.rows[0],
      series: taken.series,
    });
  }
  const actions = (
    <>
      {dataset_id !== null && (
        <TakeRows
          checkpointId={checkpoint.id}
          datasetId={dataset_id}
          signature={signature}
          series={entered?.series}
          onTake={take}
        />
      )}
      <CopyAsCode request={{ method: "POST", path: `${scriptPath(checkpoint)}/predict`, body }} />
    </>
  );
  const isStale = result.isFetching || asked !== body;
  const sounds = inputs.filter(({ type }) => type === "audio");
  const answer = isStale ? undefined : result.data?.predictions?.[0];
  const sample = useMemo(
    () => (asked && "rows" in asked ? { rows: asked.rows, threshold: asked.threshold } : undefined),
    [asked],
  );
  return (
    <div className="halves">
      <Stack gap={12}>
        <Section title={window ? `The last ${window} rows` : "Input"} actions={actions}>
          {!signature.inputs && (
            <Text size="xs" c="dimmed">
              These weights came without preprocessing, so they take the network’s own numbers.
            </Text>
          )}
          <FaultScope value={report}>
            {window ? (
              <ForecastFields
                inputs={inputs}
                signature={signature}
                rows={rows}
                future={future}
                onChange={(changed) => keep({ ...changed, series: entered?.series })}
              />
            ) : (
              <>
                {sounds.map(({ column }) => (
                  <SoundField
                    key={column}
                    checkpointId={checkpoint.id}
                    column={column}
                    value={rows[0]?.[column]}
                    onChange={(value) => keep({ rows: [{ ...rows[0], [column]: value }] })}
                  >
                    {answer && <Windows prediction={answer} signature={signature} />}
                  </SoundField>
                ))}
                {sounds.length < inputs.length && (
                  <RowFields
                    inputs={inputs.filter((each) => !sounds.includes(each))}
                    rows={rows}
                    onChange={(changed) => keep({ rows: changed })}
                  />
                )}
              </>
            )}
          </FaultScope>
          <SimpleGrid cols={2} spacing="xs" pt="xs" style={{ borderTop: "1px solid var(--line)" }}>
            <LookInside model={model} value={layers} onChange={setLayers} />
            <FaultScope value={report}>
              <Threshold signature={signature} value={threshold} onChange={setThreshold} />
            </FaultScope>
          </SimpleGrid>
          <KeepThreshold checkpointId={checkpoint.id} tried={threshold} />
          {isBegun && <FirstSamples batches={result.data?.activations} />}
        </Section>
        {dataset_id !== null && (
          <ColumnImportance
            checkpointId={checkpoint.id}
            datasetId={dataset_id}
            split={
              "val_loss" in checkpoint.metrics
                ? "validation"
                : ((dataset && heldOutSplit(dataset, unlabelled)) ?? "train")
            }
          />
        )}
      </Stack>
      <Stack gap={12}>
        <Section title="Prediction">
          {!isBegun ? (
            <Empty title="Nothing to predict yet">
              {faults[0] ? `Check ${faults[0].label}, and` : "Give it an input, and"} the answer appears here.
            </Empty>
          ) : result.error ? (
            <Failure title="This could not be predicted" error={result.error} />
          ) : result.data ? (
            <Stack gap="sm" aria-live="polite" aria-busy={isStale}>
              {window && (
                <ForecastCharts
                  history={sent}
                  prediction={result.data.predictions?.[0] ?? {}}
                  signature={signature}
                />
              )}
              <Result result={result.data} signature={signature} />
              {!window && !isStale && <Truth row={entered?.taken} signature={signature} />}
            </Stack>
          ) : (
            <Stack p="xl">
              <Waiting label="Loading the model" />
            </Stack>
          )}
        </Section>
        {signature.inputs && (
          <EnteredSampleExplanation
            checkpoint={checkpoint}
            sample={isBegun && !result.error ? sample : undefined}
          />
        )}
      </Stack>
    </div>
  );
}

function Result({ result, signature }: { result: Predictions & { image?: string }; signature: Signature }) {
  const { predictions, outputs, warnings, image } = result;
  return (
    <>
      <Warnings texts={warnings} />
      {[...(predictions ?? []).entries()].map(([index, prediction]) => (
        <Answer key={index} prediction={prediction} signature={signature} image={image} />
      ))}
      <FirstSamples batches={outputs} />
    </>
  );
}

function FirstSamples({ batches }: { batches: Predictions["outputs"] }) {
  return Object.entries(batches ?? {}).map(([path, batch]) => (
    <Activation key={path} path={path} sample={(batch as unknown[])[0]} />
  ));
}

function Truth({ row, signature }: { row: Record<string, unknown> | undefined; signature: Signature }) {
  const columns = signature.targets.flatMap((target) => target.columns);
  return (
    row && (
      <Facts facts={columns.map((name) => [`${name} in the data`, <Cell key={name} value={row[name]} />])} />
    )
  );
}
