/** Predicts whole files. A few images are answered in the page; anything else comes back as a file. */

import { Button, Group, Stack, Text } from "@mantine/core";
import { IconDownload } from "@tabler/icons-react";
import { useMutation } from "@tanstack/react-query";
import { useState } from "react";
import type { Predictions, TableOptions } from "../api/types";
import { upload, uploadAndSave } from "../api/upload";
import { OptionFields } from "../data/OptionFields";
import { RemediesFor } from "../data/Remedies";
import { CopyAsCode } from "../shell/CopyAsCode";
import { FileDrop } from "../shell/FileDrop";
import { ActionButton } from "../shell/Form";
import { FaultScope, useFaults } from "../shell/faults";
import { formatList } from "../shell/format";
import { Warnings } from "../shell/Message";
import { Section } from "../shell/Page";
import { Failure, Waiting } from "../shell/states";
import { scriptPath } from "./actions";
import { PredictedImages } from "./PredictedImages";
import { areFewMedia } from "./pairing";
import { mediumOf } from "./rows";
import { type ScoringProps, Threshold } from "./Threshold";

interface Sent {
  files: File[];
  options: TableOptions;
}

export function PredictFile({ checkpoint, signature }: ScoringProps) {
  const [files, setFiles] = useState<File[]>([]);
  const [options, setOptions] = useState<TableOptions>({});
  const [threshold, setThreshold] = useState<number>();
  const [ofThreshold, ofOptions] = [useFaults(), useFaults()];
  const isHeldBack = ofThreshold.faults.length + ofOptions.faults.length > 0;
  const [sent, setSent] = useState(0);
  const path = `/checkpoints/${checkpoint.id}/predict`;
  const showing = useMutation({
    mutationFn: ({ files, options }: Sent) =>
      upload<Predictions>(path, files, { form: { ...options, threshold }, onProgress: setSent }),
  });
  const saving = useMutation({
    mutationFn: ({ files, options }: Sent) =>
      uploadAndSave(path, files, { form: { ...options, threshold, download: true }, onProgress: setSent }),
  });
  /** Takes files with the options that read them. They wait while the threshold cannot be read. */
  function take(files: File[], options: TableOptions) {
    const areMedia = areFewMedia(files);
    setFiles(files);
    setOptions(options);
    showing.reset();
    saving.reset();
    if (ofThreshold.faults.length === 0) (areMedia ? showing : saving).mutate({ files, options });
  }
  const isWaiting = showing.isIdle && saving.isIdle;
  const columns = signature.inputs?.map(({ column }) => column) ?? [];
  const medium = mediumOf(signature);
  const error = showing.error ?? saving.error;
  const names = files.length > 0 ? files.map(({ name }) => name) : [medium ? `${medium}s.zip` : "rows.csv"];
  const command = (
    <CopyAsCode
      request={{
        method: "POST",
        path: `${scriptPath(checkpoint)}/predict`,
        files: names,
        form: { ...options, threshold, download: true },
        saves: true,
      }}
    />
  );
  return (
    <Stack gap="sm">
      <Section title="Files to predict" actions={command}>
        {showing.isPending || saving.isPending ? (
          <Stack h={98} justify="center">
            <Waiting label={sent < 1 ? "Uploading" : "Predicting"} done={sent} />
          </Stack>
        ) : (
          <FileDrop
            title={medium ? `Drop ${medium}s or a zip, or browse` : "Drop a table, or browse"}
            hint={
              medium
                ? `Each ${medium} gets its prediction.`
                : `It needs ${formatList(columns)}. You get it back with the predictions added.`
            }
            onDrop={(dropped) => take(dropped, {})}
          />
        )}
        <Group>
          <FaultScope value={ofThreshold.report}>
            <Threshold signature={signature} value={threshold} onChange={setThreshold} />
          </FaultScope>
        </Group>
        {error && (
          <Failure title="This could not be predicted" error={error}>
            {error.message.includes("`skip_broken`") && (
              <Button
                variant="default"
                disabled={isHeldBack}
                onClick={() => take(files, { ...options, skip_broken: true })}
              >
                Predict the others
              </Button>
            )}
            {!medium && (
              <RemediesFor
                files={files}
                refusal={error.message}
                options={options}
                onChoose={(chosen) => take(files, chosen)}
              />
            )}
          </Failure>
        )}
        {!medium && (error || Object.keys(options).length > 0) && (
          <FaultScope value={ofOptions.report}>
            <OptionFields
              options={options}
              reading={{ bad_cells: "As in training" }}
              columns={6}
              onChange={setOptions}
            />
          </FaultScope>
        )}
        {files.length > 0 && (
          <Group gap="xs">
            <ActionButton
              variant="default"
              leftSection={<IconDownload size={14} />}
              disabled={saving.isPending || isHeldBack}
              onClick={() => (isWaiting ? take(files, options) : saving.mutate({ files, options }))}
            >
              {showing.data
                ? "Save the predictions"
                : isWaiting
                  ? `Predict ${formatList(names, 1)}`
                  : "Predict it again"}
            </ActionButton>
            <Text size="sm" role="status" aria-label="Saved file">
              {saving.data && `Saved ${saving.data.name} to your downloads.`}
            </Text>
          </Group>
        )}
        {saving.data && !showing.data && <Warnings texts={saving.data.warnings} />}
      </Section>
      {showing.data && (
        <PredictedImages sent={showing.variables.files} result={showing.data} signature={signature} />
      )}
    </Stack>
  );
}
