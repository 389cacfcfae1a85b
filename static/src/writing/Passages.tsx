/** Lists an evaluation's passages by how much they surprised the model, with each token shaded by its loss. */

import "./writing.css";

import { SegmentedControl, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { describeOrigin } from "../evaluations/origins";
import { type EvaluatedHead, type Example, examplesQuery } from "../evaluations/queries";
import { useView } from "../evaluations/view";
import { formatNumber } from "../shell/format";
import { Section } from "../shell/Page";
import { Pager, usePaging } from "../shell/paging";
import { Loaded } from "../shell/states";

/** A token with this loss, which the model gave about one chance in 3,000, is shaded fully. */
const FULL_LOSS = 8;

export function Passages(subject: EvaluatedHead) {
  const { show, change } = useView();
  const order = show === "best" ? "best" : "worst";
  const paging = usePaging(20, order);
  const query = useQuery(examplesQuery(subject, { order, ...paging.range }));
  const choice = (
    <SegmentedControl
      aria-label="Which passages"
      data={[
        { value: "worst", label: "Most" },
        { value: "best", label: "Least" },
      ]}
      value={order}
      onChange={(show) => change({ show })}
    />
  );
  return (
    <Section title={`The ${order === "best" ? "least" : "most"} surprising passages`} actions={choice}>
      <Text size="xs" c="dimmed">
        The stronger a token’s shade, the less the model expected it. It reads each passage from its start.
      </Text>
      <Loaded query={query} what="the passages">
        {({ items, total }) => (
          <>
            <ol className="passages">
              {[...items.entries()].map(([place, example]) => (
                <Passage key={place} example={example} />
              ))}
            </ol>
            <Pager paging={paging} total={total} p={0} />
          </>
        )}
      </Loaded>
    </Section>
  );
}

function Passage({ example: { error, origin, tokens } }: { example: Example }) {
  return (
    <li>
      <div>
        <Text size="xs" fw={600} className="figures">
          {formatNumber(error, 3)} a character
        </Text>
        <Text size="xs" c="dimmed" style={{ overflowWrap: "anywhere" }}>
          {describeOrigin(origin)}
        </Text>
      </div>
      <div className="written" dir="auto">
        {[...(tokens ?? []).entries()].map(([place, { text, loss }]) => (
          <span
            key={place}
            className="token"
            style={{ "--surprise": Math.min(loss / FULL_LOSS, 1) }}
            title={`${text ? "" : "The end of the text. "}Loss ${formatNumber(loss, 3)}`}
          >
            {text || "∎"}
          </span>
        ))}
      </div>
    </li>
  );
}
