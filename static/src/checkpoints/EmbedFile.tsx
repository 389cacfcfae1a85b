/** Saves the embeddings of a file's rows or images. */

import { Button, Group, Select, Stack, Text } from "@mantine/core";
import { useMutation, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { trainedModelQuery } from "../api/queries";
import type { TableOptions } from "../api/types";
import { uploadAndSave } from "../api/upload";
import { RemediesFor } from "../data/Remedies";
import { CopyAsCode } from "../shell/CopyAsCode";
import { FileDrop } from "../shell/FileDrop";
import { Warnings } from "../shell/Message";
import { Section } from "../shell/Page";
import { Failure, Waiting } from "../shell/states";
import { layerPaths } from "./Activation";
import { scriptPath } from "./actions";
import { mediumOf } from "./rows";
import type { ScoringProps } from "./Threshold";

const FORMATS = [
  { value: "parquet", label: "Parquet" },
  { value: "npy", label: "NumPy (.npy)" },
];

export function EmbedFile({ checkpoint, signature }: ScoringProps) {
  const [format, setFormat] = useState("parquet");
  const [layer, setLayer] = useState<string | null>(null);
  const model = useQuery(trainedModelQuery(checkpoint)).data;
  const [sent, setSent] = useState(0);
  const form = { format, layer: layer ?? undefined };
  const saving = useMutation({
    mutationFn: ({ files, options }: { files: File[]; options: TableOptions }) =>
      uploadAndSave(`/checkpoints/${checkpoint.id}/embed`, files, {
        form: { ...options, ...form },
        onProgress: setSent,
      }),
  });
  const medium = mediumOf(signature);
  const { files = [], options = {} } = saving.variables ?? {};
  const names = files.length > 0 ? files.map(({ name }) => name) : [medium ? `${medium}s.zip` : "rows.csv"];
  const path = `${scriptPath(checkpoint)}/embed`;
  return (
    <Section
      title="Files to embed"
      actions={
        <CopyAsCode
          request={{ method: "POST", path, files: names, form: { ...options, ...form }, saves: true }}
        />
      }
    >
      <Group>
        <Select
          label="Format"
          w={140}
          data={FORMATS}
          value={format}
          onChange={(chosen) => setFormat(chosen ?? format)}
        />
        <Select
          label="Layer"
          searchable
          clearable
          clearButtonProps={{ "aria-label": "Embed what the head reads" }}
          limit={200}
          w={260}
          placeholder="What the head reads"
          data={model ? layerPaths(model) : []}
          value={layer}
          onChange={setLayer}
        />
      </Group>
      {saving.isPending ? (
        <Stack h={98} justify="center">
          <Waiting label={sent < 1 ? "Uploading" : "Embedding"} done={sent} />
        </Stack>
      ) : (
        <FileDrop
          title={medium ? `Drop ${medium}s or a zip, or browse` : "Drop a table, or browse"}
          hint={`You get one vector for each ${medium ?? "row"}, to search, cluster or train on.`}
          onDrop={(files) => saving.mutate({ files, options: {} })}
        />
      )}
      {saving.error && (
        <Failure title="This could not be embedded" error={saving.error}>
          {saving.error.message.includes("`skip_broken`") && (
            <Button
              variant="default"
              onClick={() => saving.mutate({ files, options: { ...options, skip_broken: true } })}
            >
              Embed the others
            </Button>
          )}
          {!medium && (
            <RemediesFor
              files={files}
              refusal={saving.error.message}
              options={options}
              onChoose={(options) => saving.mutate({ files, options })}
            />
          )}
        </Failure>
      )}
      <Text size="sm" role="status" aria-label="Saved file">
        {saving.data && `Saved ${saving.data.name} to your downloads.`}
      </Text>
      {saving.data && <Warnings texts={saving.data.warnings} />}
    </Section>
  );
}
