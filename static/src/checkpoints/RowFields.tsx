/** Shows fields for what a model reads: one row, or the history that a forecast needs. */

import { Autocomplete, SimpleGrid, Table, Textarea, TextInput } from "@mantine/core";
import { DataImage } from "../data/DataImage";
import { withPoint } from "../document/numbers";
import { FileDrop } from "../shell/FileDrop";
import { useReportFault } from "../shell/faults";
import { formatShape } from "../shell/format";
import { type Input, imageAddress, isImage, readImage, type Typed, type TypedRow } from "./rows";

interface CellProps {
  input: Input;
  value: Typed | undefined;
  labels: { label: string } | { "aria-label": string };
  onChange: (value: Typed) => void;
}

function CellField({ input: { column, type, classes, shape }, value, labels, onChange }: CellProps) {
  const isUnclear = type === "number" && withPoint(String(value ?? "")).includes(",");
  const fault = isUnclear ? "Type it as 1234 or 1.234, with no mark between thousands." : undefined;
  useReportFault(column, fault);
  if (type === "image") {
    return (
      <div className="whole-row">
        <FileDrop
          title="Drop an image, or browse"
          hint={`For ${column}. Any size: it is prepared as in training.`}
          multiple={false}
          onDrop={([file]) => file && readImage(file).then(onChange)}
        >
          {isImage(value) && (
            <DataImage className="specimen" alt="The chosen image" src={imageAddress(value)} />
          )}
        </FileDrop>
      </div>
    );
  }
  const text = {
    ...labels,
    value: String(value ?? ""),
    placeholder: type === "date" ? "2024-01-31" : "Unknown",
  };
  if (classes) {
    const showsAll = classes.includes(text.value);
    return (
      <Autocomplete
        {...text}
        data={classes}
        limit={200}
        filter={showsAll ? ({ options, limit }) => options.slice(0, limit) : undefined}
        onChange={onChange}
      />
    );
  }
  const typing = {
    ...text,
    onChange: (event: { target: { value: string } }) => onChange(event.target.value),
  };
  if (type !== "text" && type !== "array") {
    return <TextInput {...typing} autoComplete="off" error={fault} />;
  }
  const placeholder = shape
    ? `${formatShape(shape)} numbers, with spaces or commas between them`
    : "Type a sentence";
  return (
    <Textarea {...typing} className="whole-row" placeholder={placeholder} autosize minRows={2} maxRows={8} />
  );
}

interface RowFieldsProps {
  inputs: Input[];
  rows: TypedRow[];
  onChange: (rows: TypedRow[]) => void;
}

export function RowFields({ inputs, rows, onChange }: RowFieldsProps) {
  const field = (input: Input, index: number, labels: CellProps["labels"]) => (
    <CellField
      key={input.column}
      input={input}
      labels={labels}
      value={rows[index]?.[input.column]}
      onChange={(value) => onChange(rows.with(index, { ...rows[index], [input.column]: value }))}
    />
  );
  if (rows.length === 1) {
    return (
      <SimpleGrid cols={inputs.length > 8 ? 3 : 2} spacing="xs" style={{ alignItems: "end" }}>
        {inputs.map((input) => field(input, 0, { label: input.column }))}
      </SimpleGrid>
    );
  }
  return (
    <div className="scrolls history">
      <Table stickyHeader withRowBorders={false} aria-label="History, oldest first">
        <Table.Thead>
          <Table.Tr>
            {inputs.map(({ column }) => (
              <Table.Th key={column}>{column}</Table.Th>
            ))}
          </Table.Tr>
        </Table.Thead>
        <Table.Tbody>
          {[...rows.keys()].map((index) => (
            <Table.Tr key={index}>
              {inputs.map((input) => (
                <Table.Td key={input.column} data-type={input.type}>
                  {field({ ...input, classes: null }, index, {
                    "aria-label": `${input.column}, row ${index + 1}`,
                  })}
                </Table.Td>
              ))}
            </Table.Tr>
          ))}
        </Table.Tbody>
      </Table>
    </div>
  );
}
