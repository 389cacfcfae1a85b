/** Shows why a checkpoint predicts what it does for one sample. */

import { Button, Select, SimpleGrid, Stack, Text } from "@mantine/core";
import { keepPreviousData, type UseQueryResult, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { api, reply } from "../api/client";
import { checkpointQuery, ofCheckpoint, signatureQuery, trainedModelQuery } from "../api/queries";
import type { Checkpoint, Explained, ExplainRequest } from "../api/types";
import { Activation, LookInside } from "../checkpoints/Activation";
import { scriptPath } from "../checkpoints/actions";
import { CopyAsCode } from "../shell/CopyAsCode";
import { Message, Warnings } from "../shell/Message";
import { Section } from "../shell/Page";
import { Failure, Loaded, Waiting } from "../shell/states";
import { taskView } from "../tasks/registry";
import { HeatMap } from "./HeatMap";
import { SignedBars } from "./SignedBars";
import { Words } from "./Words";

type Choice = Pick<ExplainRequest, "output" | "label" | "layer">;

interface RowProps {
  checkpointId: number;
  datasetId: number;
  /** Counts from 0, in the whole dataset. For a forecast, it is the last row of the history. */
  row: number;
  /** Names the head to start with. */
  output?: string;
  /** Decides which class is predicted, and so which is explained first. */
  threshold?: number | null;
}

/** Explains one row of a dataset, with no frame around it. */
export function Explanation({ checkpointId, datasetId, row, output, threshold }: RowProps) {
  const [choice, setChoice] = useState<Choice>({ output });
  const [layers, setLayers] = useState<string[]>([]);
  const body = { dataset_id: datasetId, row, layers, threshold, ...choice };
  const query = useExplained(checkpointId, body);
  return (
    <Stack gap="sm">
      <Reasons checkpointId={checkpointId} body={body} query={query} onChoose={setChoice} />
      <Loaded query={useQuery(checkpointQuery(checkpointId))} what="the checkpoint">
        {(checkpoint) => <Layers checkpoint={checkpoint} value={layers} onChange={setLayers} />}
      </Loaded>
      {Object.entries(query.data?.activations ?? {}).map(([path, sample]) => (
        <Activation key={path} path={path} sample={sample} />
      ))}
    </Stack>
  );
}

function Layers(props: { checkpoint: Checkpoint; value: string[]; onChange: (paths: string[]) => void }) {
  const model = useQuery(trainedModelQuery(props.checkpoint)).data;
  return model && <LookInside model={model} value={props.value} onChange={props.onChange} />;
}

/** Explains an entered sample. That costs many predictions, so it waits to be asked, and then follows the sample. */
export function EnteredSampleExplanation({
  checkpoint,
  sample,
}: {
  checkpoint: Checkpoint;
  sample?: ExplainRequest;
}) {
  const [isAsked, setAsked] = useState(false);
  const [choice, setChoice] = useState<Choice>({});
  if (!sample) return null;
  const body = { ...sample, ...choice };
  const actions = (
    <>
      <Button variant="default" onClick={() => setAsked(!isAsked)}>
        {isAsked ? "Hide" : "Explain"}
      </Button>
      <CopyAsCode request={{ method: "POST", path: `${scriptPath(checkpoint)}/explain`, body }} />
    </>
  );
  return (
    <Section title="Why" actions={actions}>
      {isAsked && <AskedReasons checkpointId={checkpoint.id} body={body} onChoose={setChoice} />}
    </Section>
  );
}

interface ReasonsProps {
  checkpointId: number;
  body: ExplainRequest;
  onChoose: (choice: Choice) => void;
}

function AskedReasons(props: ReasonsProps) {
  return <Reasons {...props} query={useExplained(props.checkpointId, props.body)} />;
}

function useExplained(checkpointId: number, body: ExplainRequest): UseQueryResult<Explained> {
  const [sent, setSent] = useState(body);
  const query = useQuery({
    queryKey: ["explanation", checkpointId, sent],
    queryFn: () =>
      reply(api.POST("/api/checkpoints/{ref}/explain", { ...ofCheckpoint(checkpointId), body: sent })),
    placeholderData: keepPreviousData,
    staleTime: Number.POSITIVE_INFINITY,
    gcTime: 0,
  });
  // One request at a time, or typing would queue them faster than a large model answers.
  if (!query.isFetching && JSON.stringify(sent) !== JSON.stringify(body)) setSent(body);
  return query;
}

function Reasons({
  checkpointId,
  body,
  query,
  onChoose,
}: ReasonsProps & { query: UseQueryResult<Explained> }) {
  const targets = useQuery(signatureQuery(checkpointId)).data?.targets ?? [];
  const { data, error, isFetching } = query;
  if (error) return <Failure title="This could not be explained" error={error} />;
  if (!data) {
    return (
      <Stack p="xl">
        <Waiting label="Explaining" />
      </Stack>
    );
  }
  const { output, label, layer } = body;
  const task = targets.find((target) => target.output === data.output)?.task;
  const hasClasses = !!taskView(task).chooses;
  const layers = [...new Set(data.pictures.flatMap((map) => map.layers))];
  return (
    <Stack gap="sm" aria-busy={isFetching} opacity={isFetching ? 0.6 : 1}>
      <SimpleGrid cols={2} spacing="xs" className="unless-empty">
        {targets.length > 1 && (
          <Select
            label="Head"
            data={targets.map((target) => target.output)}
            value={output ?? data.output}
            onChange={(output) => onChoose({ output })}
          />
        )}
        {data.labels.length > 1 && (
          <Select
            label={hasClasses ? "Class" : "Value"}
            searchable
            clearable
            clearButtonProps={{ "aria-label": "Explain the prediction" }}
            limit={200}
            placeholder={data.label ?? undefined}
            data={data.labels}
            value={label ?? null}
            onChange={(label) => onChoose({ output, layer, label })}
          />
        )}
        {layers.length > 1 && (
          <Select
            label="Grad-CAM layer"
            searchable
            data={layers}
            value={layer ?? data.pictures[0]?.layer}
            onChange={(layer) => onChoose({ output, label, layer })}
          />
        )}
      </SimpleGrid>
      <Warnings texts={data.warnings} />
      <Findings explained={data} hasClasses={hasClasses} />
    </Stack>
  );
}

function Findings({ explained, hasClasses }: { explained: Explained; hasClasses: boolean }) {
  const { label, pictures, texts, columns } = explained;
  const key = `Blue raises ${hasClasses ? "the log-odds of " : ""}\`${label}\`, and orange lowers ${hasClasses ? "them" : "it"}`;
  const note = (text: string) => (
    <Text size="xs" c="dimmed">
      <Message text={text} />
    </Text>
  );
  return (
    <>
      {pictures.map((map) => (
        <HeatMap key={map.column} map={map} label={label ?? ""} />
      ))}
      {texts.map((text) => (
        <Words key={text.column} text={text} />
      ))}
      {texts.length > 0 && note(`${key}, compared with the text without that word. Grey words are not read.`)}
      {columns.length > 0 && (
        <>
          <SignedBars
            label="Attributions by column"
            bars={columns.map(({ column, attribution }) => ({ name: column, value: attribution }))}
          />
          {note(`${key}, compared with other rows’ values in that column.`)}
        </>
      )}
    </>
  );
}
