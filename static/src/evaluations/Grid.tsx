/** Draws a matrix of counts, whose cells are one stop for the Tab key and are walked with the arrows. */

import "./grid.css";

import { type KeyboardEvent, useState } from "react";
import { formatCount, formatShare } from "../shell/format";
import { type Conditions, describeConditions, useView } from "./view";

export interface GridRow {
  name: string;
  /** Counts the whole class, which may have more cells than are shown. */
  total: number;
  cells: { count: number; conditions: Conditions }[];
}

const MOVES: Record<string, [down: number, right: number]> = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
  Home: [0, -Infinity],
  End: [0, Infinity],
  PageUp: [-Infinity, 0],
  PageDown: [Infinity, 0],
};
const LETTERS_ACROSS = 56;
/** With more classes than this, a cell has no room for all the digits. */
const ROOMY = 5;
const SHORT = new Intl.NumberFormat("en", { notation: "compact" });

export function Grid({ rows, unit }: { rows: GridRow[]; unit: string }) {
  const { choose, isChosen } = useView();
  const [[top, left], setPlace] = useState<[number, number]>([0, 0]);
  const within = (place: number) => Math.max(0, Math.min(rows.length - 1, place));
  function walk(event: KeyboardEvent<HTMLButtonElement>) {
    const move = MOVES[event.key];
    if (!move) return;
    event.preventDefault();
    const cells = event.currentTarget.closest("tbody")?.querySelectorAll("button");
    cells?.[within(within(top) + move[0]) * rows.length + within(within(left) + move[1])]?.focus();
  }
  const isUpright = rows.some(({ name }) => name.length * rows.length > LETTERS_ACROSS);
  return (
    <table
      // biome-ignore lint/a11y/noNoninteractiveElementToInteractiveRole: a grid is how a table says that arrows work
      role="grid"
      className="matrix figures"
      aria-label="Actual classes by predicted"
      data-upright={isUpright || undefined}
      style={{ "--across": rows.length }}
    >
      <thead>
        <tr>
          <td>
            Predicted →<br />
            Actual ↓
          </td>
          {rows.map(({ name }) => (
            <th key={name} scope="col" title={name}>
              <span>{name}</span>
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map(({ name, total, cells }, down) => (
          <tr key={name}>
            <th scope="row" title={name}>
              {name}
            </th>
            {[...cells.entries()].map(([right, { count, conditions }]) => {
              const share = count / (total || 1);
              const shown = count < 1000 || rows.length <= ROOMY ? formatCount(count) : SHORT.format(count);
              const label = (figure: string) =>
                `${describeConditions(conditions)}: ${figure} ${unit}${count === 1 ? "" : "s"}, ${formatShare(share)}`;
              return (
                <td key={right}>
                  <button
                    type="button"
                    title={label(formatCount(count))}
                    aria-label={label(shown)}
                    aria-pressed={isChosen(conditions)}
                    tabIndex={down === within(top) && right === within(left) ? 0 : -1}
                    data-right={down === right || undefined}
                    style={{ "--depth": count && 0.12 + 0.88 * Math.sqrt(share) }}
                    onFocus={() => setPlace([down, right])}
                    onKeyDown={walk}
                    onClick={() => choose(isChosen(conditions) ? {} : conditions)}
                  >
                    {count > 0 && shown}
                  </button>
                </td>
              );
            })}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
