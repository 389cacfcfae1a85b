import "./checkpoints.css";

import { Button } from "@mantine/core";
import { IconPlayerPlay } from "@tabler/icons-react";
import { keepPreviousData, useMutation, useQuery } from "@tanstack/react-query";
import { useEffect, useState } from "react";
import {
  checkpointQuery,
  fetchModel,
  jobQuery,
  queryClient,
  queueQuery,
  signatureQuery,
} from "../api/queries";
import type { Checkpoint } from "../api/types";
import { backbonesQuery, startFrom } from "../pretrained/starting";
import { navigate } from "../shell/address";
import { CopyAsCode } from "../shell/CopyAsCode";
import { notifyFailure } from "../shell/dialogs";
import { formatBytes, formatTime } from "../shell/format";
import { Warnings } from "../shell/Message";
import { Opened, Page, PageTabs } from "../shell/Page";
import { Loaded } from "../shell/states";
import { taskView } from "../tasks/registry";
import { choose, replaceSetup, setupOf } from "../training/setup";
import { Compare } from "../updating/Compare";
import { NameHistories } from "../updating/NameHistory";
import { RetrainCheckpoint } from "../updating/Retrain";
import { checkpointTitle, DeleteCheckpoint, NameButton } from "./actions";
import { describeCheckpoint } from "./CheckpointCard";
import { ModelLink } from "./CheckpointsPage";
import { Downloads, downloadCalls } from "./Downloads";
import { EmbedFile } from "./EmbedFile";
import { Evaluate } from "./Evaluate";
import { Int8Variant } from "./Int8Variant";
import { LoadedNames } from "./LoadedNames";
import { PredictFile } from "./PredictFile";
import { PredictUnlabelled } from "./PredictUnlabelled";
import { Tensors } from "./Tensors";
import { TryOut } from "./TryOut";

/** Looks a name in the address up once, and then stays with that checkpoint, whatever it is called. */
function useCheckpointAt(reference: string, tab: string | undefined) {
  const [id, setId] = useState<number>();
  const query = useQuery({ ...checkpointQuery(id ?? reference), placeholderData: keepPreviousData });
  if (id === undefined && query.isSuccess && query.isFetchedAfterMount) setId(query.data.id);
  const isRenamed =
    id !== undefined && !query.isFetching && ![String(id), query.data?.name].includes(reference);
  useEffect(() => {
    if (isRenamed) navigate(`/checkpoints/${id}${tab ? `/${tab}` : ""}`, { replace: true });
  }, [isRenamed, id, tab]);
  return query;
}

export function CheckpointPage({ reference, tab }: { reference: string; tab?: string }) {
  return (
    <Opened
      query={useCheckpointAt(reference, tab)}
      what="checkpoint"
      whyGone="A run keeps only its best, its last and its named checkpoints."
    >
      {(checkpoint) => <View checkpoint={checkpoint} tab={tab} />}
    </Opened>
  );
}

function View({ checkpoint, tab }: { checkpoint: Checkpoint; tab?: string }) {
  const { id, model_id, model_version, job_id, size, created_at } = checkpoint;
  const query = useQuery(signatureQuery(id));
  const facts = (
    <>
      <ModelLink id={model_id} />, version {model_version}
      {job_id !== null && (
        <>
          , from <a href={`#/runs/${job_id}`}>run {job_id}</a>
        </>
      )}
      {` · ${describeCheckpoint(checkpoint)} · ${formatBytes(size)} · ${formatTime(created_at)}`}
    </>
  );
  const actions = (
    <>
      <NameButton checkpoint={checkpoint} />
      <CopyAsCode requests={downloadCalls(checkpoint, query.data)} />
      <DeleteCheckpoint
        checkpoint={checkpoint}
        onDeleted={() => navigate("/checkpoints", { replace: true })}
      />
      <TrainFrom checkpoint={checkpoint} />
      <Downloads checkpoint={checkpoint} isMain />
    </>
  );
  return (
    <Page title={checkpointTitle(checkpoint)} facts={facts} actions={actions}>
      <PruningNotice checkpoint={checkpoint} />
      {checkpoint.init_report && <LoadedNames report={checkpoint.init_report} />}
      <PredictUnlabelled key={id} checkpointId={id} />
      <Loaded query={query} what="what this checkpoint takes">
        {(signature) => {
          const shared = { checkpoint, signature };
          const { TryOut: Try = TryOut, continuesText } = taskView(signature.targets[0]?.task);
          const embed = { key: "embed", label: "Embed a file", view: <EmbedFile {...shared} /> };
          const onRawData = [
            { key: "file", label: "Predict a file", view: <PredictFile {...shared} /> },
            ...(continuesText ? [] : [embed]),
            { key: "evaluate", label: "Evaluate", view: <Evaluate {...shared} /> },
            { key: "compare", label: "Compare", view: <Compare {...shared} /> },
            { key: "retrain", label: "Retrain", view: <RetrainCheckpoint {...shared} /> },
            { key: "int8", label: "Int8 variant", view: <Int8Variant key={id} {...shared} /> },
          ];
          const history = {
            key: "names",
            label: "Name history",
            view: <NameHistories checkpoint={checkpoint} />,
          };
          const tabs = [
            { key: "try", label: "Try it", view: <Try key={id} {...shared} /> },
            ...(signature.inputs ? onRawData : []),
            ...(checkpoint.names.length > 0 ? [history] : []),
            { key: "tensors", label: "Tensors", view: <Tensors checkpoint={checkpoint} /> },
          ];
          return <PageTabs base={`/checkpoints/${id}`} tab={tab} tabs={tabs} />;
        }}
      </Loaded>
    </Page>
  );
}

function PruningNotice({ checkpoint: { names, job_id } }: { checkpoint: Checkpoint }) {
  const isTraining = useQuery(queueQuery).data?.some(({ id }) => id === job_id);
  return (
    names.length === 0 &&
    isTraining && (
      <Warnings
        texts={[`Run ${job_id} is still training, and may replace this checkpoint. Name it to keep it.`]}
      />
    )
  );
}

async function openTraining(checkpoint: Checkpoint): Promise<void> {
  const backbones = await queryClient.fetchQuery(backbonesQuery);
  const backbone = backbones.find(({ checkpoint_id }) => checkpoint_id === checkpoint.id);
  if (backbone && !backbone.writes) return startFrom(backbone);
  const model = await fetchModel(checkpoint.model_id);
  const start = { init_from: { checkpoint: checkpoint.id, strict: true } };
  const notes = [`Training starts from the weights of \`${checkpointTitle(checkpoint)}\`.`];
  if (checkpoint.job_id === null) choose(model, { ...start, notes });
  else
    replaceSetup(
      model,
      { ...setupOf(await queryClient.fetchQuery(jobQuery(checkpoint.job_id))), ...start },
      notes,
    );
  navigate(`/models/${model.id}/train`);
}

function TrainFrom({ checkpoint }: { checkpoint: Checkpoint }) {
  const opening = useMutation({
    mutationFn: openTraining,
    onError: notifyFailure("The model could not be opened"),
  });
  return (
    <Button
      variant="default"
      leftSection={<IconPlayerPlay size={14} />}
      loading={opening.isPending}
      onClick={() => opening.mutate(checkpoint)}
    >
      Train from here
    </Button>
  );
}
