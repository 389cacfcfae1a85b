/** Shows the answers of a long recording's windows along it. */

import "./sound.css";

import { Fragment, memo } from "react";
import type { Signature } from "../api/types";
import { headsOf } from "../checkpoints/Answer";
import { formatNumber } from "../shell/format";
import { taskView } from "../tasks/registry";
import { formatSeconds, type Stretch, stretchesOf } from "./times";

// A narrower stretch has no room for a letter. Its tooltip and the list name it.
const MIN_NAMED_SHARE = 0.02;

interface WindowsProps {
  prediction: object;
  signature: Signature;
  isBrief?: boolean;
}

function placeOf({ start, end }: Stretch): string {
  return `${formatSeconds(start)} to ${formatSeconds(end)}`;
}

export const Windows = memo(({ prediction, signature, isBrief }: WindowsProps) =>
  headsOf(prediction, signature).map(([{ task, output, columns }, { windows }]) => {
    if (!windows) return null;
    const heard = stretchesOf(
      windows
        .filter(({ weight }) => weight > 0)
        .map(({ start, end, ...own }) => {
          const numbers = () =>
            [own.value ?? []]
              .flat(2)
              .map((each) => formatNumber(each))
              .join(", ");
          return { start, end, answer: taskView(task).headline?.(own) ?? numbers() };
        }),
    );
    const seconds = windows.at(-1)?.end ?? 1;
    const share = (part: number) => `${(100 * part) / seconds}%`;
    const name = columns.join(", ") || output;
    return (
      <Fragment key={output}>
        <div className="window-strip" role="img" aria-label={`${name} along the recording`}>
          {heard.map((each) => (
            <span
              key={each.start}
              title={`${placeOf(each)}: ${each.answer}`}
              style={{ left: share(each.start), width: share(each.end - each.start) }}
            >
              {each.end - each.start >= MIN_NAMED_SHARE * seconds && each.answer}
            </span>
          ))}
        </div>
        {!isBrief && (
          <ol
            className="window-list scrolls figures"
            aria-label={`${name} by time`}
            tabIndex={heard.length > 6 ? 0 : undefined}
          >
            {heard.map((each) => (
              <li key={each.start}>
                <small>{placeOf(each)}</small> {each.answer}
              </li>
            ))}
          </ol>
        )}
      </Fragment>
    );
  }),
);
