import "./explain.css";

import { type CSSProperties, Fragment } from "react";
import type { Explained } from "../api/types";
import { formatNumber } from "../shell/format";

/** Sets the strongest tint in percent. Text stays legible on it, light or dark. */
const STRONGEST = 42;

export function Words({ text: { column, words } }: { text: Explained["texts"][number] }) {
  const peak =
    words.reduce((maximum, { attribution }) => Math.max(maximum, Math.abs(attribution ?? 0)), 0) || 1;
  return (
    <figure className="attributed" dir="auto" aria-label={`Words of ${column}`}>
      {[...words.entries()].map(([index, { text, after, attribution }]) => (
        <Fragment key={index}>
          {attribution === null ? (
            <span className="unread" title="The model does not read this word">
              {text}
            </span>
          ) : (
            <data
              value={attribution}
              title={formatNumber(attribution, 3)}
              data-against={attribution < 0 || undefined}
              style={{ "--strength": `${(STRONGEST * Math.abs(attribution)) / peak}%` } as CSSProperties}
            >
              {text}
            </data>
          )}
          {after}
        </Fragment>
      ))}
    </figure>
  );
}
