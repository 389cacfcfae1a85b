/** Shows the fields of a forecast: its history, and the rows to come where some columns are known ahead. */

import { Anchor, Text } from "@mantine/core";
import { useState } from "react";
import type { Signature } from "../api/types";
import { counted } from "../shell/format";
import { RowTable } from "./RowFields";
import type { Input, TypedRow } from "./rows";

/** Many more fields than this make typing slow. */
const MAX_SHOWN_CELLS = 600;

export const isFilled = (row: TypedRow) => Object.values(row).some(Boolean);

/** Returns the rows that have been filled in. Those to come belong to the series of the history. */
export function forecastRows(history: TypedRow[], future: TypedRow[], { series }: Signature): TypedRow[] {
  const past = history.filter(isFilled);
  const own = Object.fromEntries(series.map((column) => [column, past.at(-1)?.[column]]));
  return [...past, ...future.filter(isFilled).map((row) => ({ ...row, ...own }))];
}

export function futureInputs(inputs: Input[], { times, known }: Signature): Input[] {
  return known.length > 0 ? inputs.filter(({ column }) => [...times, ...known].includes(column)) : [];
}

interface ForecastFieldsProps {
  inputs: Input[];
  signature: Signature;
  rows: TypedRow[];
  future: TypedRow[];
  onChange: (changed: { rows: TypedRow[]; future: TypedRow[] }) => void;
}

export function ForecastFields({ inputs, signature, rows, future, onChange }: ForecastFieldsProps) {
  const [showsAll, setShowsAll] = useState(false);
  const hidden = showsAll ? 0 : Math.max(0, rows.length - Math.ceil(MAX_SHOWN_CELLS / inputs.length));
  return (
    <>
      {hidden > 0 && (
        <Anchor component="button" type="button" size="xs" ta="left" onClick={() => setShowsAll(true)}>
          Show {counted(hidden, "earlier row")}
        </Anchor>
      )}
      <RowTable
        label="History, oldest first"
        noun="row"
        inputs={inputs}
        rows={rows}
        first={hidden}
        onChange={(changed) => onChange({ rows: changed, future })}
      />
      {future.length > 0 && (
        <>
          <div>
            <h3 className="eyebrow">Known ahead</h3>
            <Text size="xs" c="dimmed">
              Enter what is planned. Where the data does not say, the usual values are filled in.
            </Text>
          </div>
          <RowTable
            label="Rows to forecast"
            noun="step"
            inputs={futureInputs(inputs, signature)}
            rows={future}
            startsAtTop
            onChange={(changed) => onChange({ rows, future: changed })}
          />
        </>
      )}
    </>
  );
}
