/** Shows fields for what a model reads: one row, or a table of several. */

import { Autocomplete, SimpleGrid, Table, Textarea, TextInput } from "@mantine/core";
import { DataImage } from "../data/DataImage";
import { withPoint } from "../document/numbers";
import { FileDrop } from "../shell/FileDrop";
import { useReportFault } from "../shell/faults";
import { formatShape } from "../shell/format";
import { type Input, imageAddress, isImage, readFile, type Typed, type TypedRow } from "./rows";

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
          onDrop={([file]) => file && readFile(file).then(onChange)}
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

function cellField(
  { rows, onChange }: RowFieldsProps,
  input: Input,
  index: number,
  labels: CellProps["labels"],
) {
  return (
    <CellField
      key={input.column}
      input={input}
      labels={labels}
      value={rows[index]?.[input.column]}
      onChange={(value) => onChange(rows.with(index, { ...rows[index], [input.column]: value }))}
    />
  );
}

export function RowFields(props: RowFieldsProps) {
  return (
    <SimpleGrid cols={props.inputs.length > 8 ? 3 : 2} spacing="xs" style={{ alignItems: "end" }}>
      {props.inputs.map((input) => cellField(props, input, 0, { label: input.column }))}
    </SimpleGrid>
  );
}

interface RowTableProps extends RowFieldsProps {
  label: string;
  /** Names a row in the labels of its fields. */
  noun: string;
  /** Gives the first row that is shown. */
  first?: number;
  startsAtTop?: boolean;
}

export function RowTable(props: RowTableProps) {
  const { inputs, rows, label, noun, first = 0, startsAtTop } = props;
  return (
    <div className="scrolls history" data-from-top={startsAtTop}>
      <Table stickyHeader withRowBorders={false} aria-label={label}>
        <Table.Thead>
          <Table.Tr>
            {inputs.map(({ column }) => (
              <Table.Th key={column}>{column}</Table.Th>
            ))}
          </Table.Tr>
        </Table.Thead>
        <Table.Tbody>
          {[...rows.keys()].slice(first).map((index) => (
            <Table.Tr key={index}>
              {inputs.map((input) => (
                <Table.Td key={input.column} data-type={input.type}>
                  {cellField(props, { ...input, classes: null }, index, {
                    "aria-label": `${input.column}, ${noun} ${index + 1}`,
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
