import { Button, Center, Group, Loader, Modal, Stack, Text } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import type { Preview, TableOptions } from "../api/types";
import { upload } from "../api/upload";
import { BoxOptions } from "../boxes/BoxOptions";
import { CopyAsCode } from "../shell/CopyAsCode";
import { FaultScope, useFaults } from "../shell/faults";
import { counted } from "../shell/format";
import { Warnings } from "../shell/Message";
import { Empty, Failure, Waiting } from "../shell/states";
import { Cell } from "./Cell";
import { ColumnPager, useColumnPaging } from "./ColumnPager";
import { OptionFields, TypeField } from "./OptionFields";
import { Remedies } from "./Remedies";
import { RowsTable, TABLE_COLUMNS } from "./Rows";

interface ImportDialogProps {
  files: File[];
  options?: TableOptions;
  onImport: (options: TableOptions) => void;
  onClose: () => void;
}

const WITH_IMAGES = /\.(zip|tar|tar\.gz|tgz|png|jpe?g)$/i;

/** Shows how a table would be read, with the options that change that. */
export function ImportDialog({ files, options: given = {}, onImport, onClose }: ImportDialogProps) {
  const [options, setOptions] = useState(given);
  const [settled] = useDebouncedValue(options, 300);
  const paging = useColumnPaging(TABLE_COLUMNS);
  const form = { ...settled, ...paging.query };
  const [sent, setSent] = useState(0);
  const { faults, report } = useFaults();
  const file = files[0] as File;
  const {
    data: preview,
    error,
    isFetching,
  } = useQuery({
    queryKey: ["preview", file.name, file.size, file.lastModified, form],
    queryFn: ({ signal }) =>
      upload<Preview>("/datasets/preview", [file], { form, signal, onProgress: setSent }),
    placeholderData: keepPreviousData,
    staleTime: Number.POSITIVE_INFINITY,
    gcTime: 0,
  });
  const isTable = !preview || !!preview.reading || !!preview.error;
  const mayHaveBoxes = files.some(({ name }) => WITH_IMAGES.test(name));
  const fault = error ?? preview?.error;
  return (
    <Modal opened onClose={onClose} title={`Import ${file.name}`} size={1120}>
      <Stack gap="xs" className="scrolls" h="min(90dvh - 130px, 640px)">
        {isTable && (
          <FaultScope value={report}>
            <OptionFields options={options} reading={preview?.reading} columns={6} onChange={setOptions} />
          </FaultScope>
        )}
        {mayHaveBoxes && <BoxOptions options={options} onChange={setOptions} />}
        {fault && (
          <Failure title="It cannot be read this way" error={fault}>
            {preview && !error && (
              <Remedies remedies={preview.remedies} options={options} onChoose={setOptions} />
            )}
          </Failure>
        )}
        {preview && preview.warnings.length > 0 && (
          <Stack gap={4} className="scrolls" mah={110} flex="none">
            <Warnings texts={preview.warnings} />
          </Stack>
        )}
        {preview && <ColumnPager paging={paging} found={preview.total_columns} />}
        <Stack className="card" gap={0} flex={1} mih={160}>
          {preview && preview.columns.length > 0 ? (
            <RowsTable
              columns={preview.columns}
              rows={preview.rows}
              heading={(column) => (
                <>
                  <b>{column.name}</b>
                  <TypeField column={column} options={options} onChange={setOptions} />
                </>
              )}
              cell={(value) => <Cell value={value} />}
            />
          ) : (
            <Center flex={1}>
              {isFetching ? (
                <Waiting label={sent < 1 ? "Uploading" : "Reading the first rows"} done={sent} />
              ) : (
                <Empty title="No rows to show">
                  {paging.search && !fault
                    ? "Try another part of the name."
                    : isTable
                      ? "Set the option that the message names."
                      : mayHaveBoxes
                        ? "This is not a table."
                        : "This is not a table, so it needs no options."}
                </Empty>
              )}
            </Center>
          )}
        </Stack>
      </Stack>
      <Group justify="flex-end" gap="xs" mt="sm">
        <Text size="xs" c="dimmed" flex={1}>
          {files.length > 1 && `The same options read the ${counted(files.length - 1, "other file")}.`}
        </Text>
        {isFetching && <Loader size="xs" />}
        <CopyAsCode
          request={{ method: "POST", path: "/datasets", files: files.map(({ name }) => name), form: options }}
        />
        <Button variant="default" onClick={onClose}>
          Cancel
        </Button>
        <Button disabled={faults.length > 0} onClick={() => onImport(options)}>
          Import
        </Button>
      </Group>
    </Modal>
  );
}
