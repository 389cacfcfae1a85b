/** Lists the rows behind the figures: the worst mistakes, or those of a chosen cell or class. */

import "./examples.css";

import { CloseButton, Group, SegmentedControl, Stack, Table, Text, UnstyledButton } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { type ReactNode, useEffect, useRef } from "react";
import { counted, titleOf } from "../shell/format";
import { Pager, usePaging } from "../shell/paging";
import { Empty, Loaded } from "../shell/states";
import { ClipTile, isClip } from "../sound/DatasetClip";
import { taskView } from "../tasks/registry";
import { describeOrigin, describePlace, holderOf } from "./origins";
import {
  ExampleImage,
  formatAnswer,
  formatError,
  imageColumns,
  imagesOf,
  inputColumns,
  OwnCell,
  Predicted,
} from "./parts";
import { type EvaluatedHead, type Example, examplesQuery, type RowFilter } from "./queries";
import { describeConditions, useView } from "./view";

const MAX_COLUMNS = 40;

export function Examples(subject: EvaluatedHead) {
  const { conditions, show, threshold, change, choose } = useView();
  const chosen = (taskView(subject.head.task).describeConditions ?? describeConditions)(conditions);
  const canBeWrong = !!taskView(subject.head.task).chooses;
  const isCell = Object.keys(conditions).length > 1;
  const choices = canBeWrong ? ["wrong", "right", "all"] : ["worst", "best"];
  const shown = choices.find((each) => each === show) ?? (choices[0] as string);
  const filter: RowFilter = {
    ...conditions,
    threshold,
    ...(!isCell && {
      wrong: canBeWrong && shown !== "all" ? shown === "wrong" : undefined,
      order: shown === "best" ? "best" : "worst",
    }),
  };
  const plain = { wrong: "Worst mistakes", right: "Right, the least sure first", best: "Smallest errors" }[
    shown
  ];
  const title = chosen || (plain ?? (canBeWrong ? "All rows, the worst first" : "Largest errors"));
  const card = useRef<HTMLDivElement>(null);
  useEffect(() => {
    // In a narrow window the rows lie below all else.
    if (chosen && card.current && card.current.getBoundingClientRect().top > innerHeight)
      card.current.scrollIntoView();
  }, [chosen]);
  return (
    <Stack ref={card} component="section" aria-label="Rows" className="card examples" gap={0}>
      <Group gap={6} wrap="nowrap" px="sm" mih={44}>
        <Text component="h2" size="sm" fw={600} truncate title={title} aria-live="polite">
          {title}
        </Text>
        {chosen && <CloseButton size="sm" aria-label="Show all classes" onClick={() => choose({})} />}
        {!isCell && (
          <SegmentedControl
            ml="auto"
            flex="none"
            aria-label="Which rows"
            data={choices.map((value) => ({ value, label: titleOf(value) }))}
            value={shown}
            onChange={(show) => change({ show })}
          />
        )}
      </Group>
      <Paged key={JSON.stringify({ ...filter, threshold: null })} subject={subject} filter={filter} />
    </Stack>
  );
}

function Paged({ subject, filter }: { subject: EvaluatedHead; filter: RowFilter }) {
  const paging = usePaging(30);
  const query = useQuery(examplesQuery(subject, { ...filter, ...paging.range }));
  return (
    <Loaded query={query} what="the rows">
      {({ items, total }) => {
        const { head } = subject;
        const readsImages = items.some((each) => imageColumns(each, inputColumns(head, each)).length > 0);
        const Items = head.has_pictures || readsImages ? Gallery : Rows;
        return (
          <>
            {total === 0 ? (
              <Empty title={filter.wrong ? "No mistakes" : "No rows"}>
                {filter.wrong ? "The model gets all of these rows right." : "Choose another cell or class."}
              </Empty>
            ) : (
              <Items key={paging.page} subject={subject} items={items} />
            )}
            <Pager paging={paging} total={total} />
            {total > 0 && total <= paging.range.limit && (
              <Text size="xs" c="dimmed" p="xs">
                {counted(total, "row")}
              </Text>
            )}
          </>
        );
      }}
    </Loaded>
  );
}

interface ItemsProps {
  subject: EvaluatedHead;
  items: Example[];
}

function Rows({ subject: { head }, items }: ItemsProps) {
  const { open } = useView();
  const hasAnswers = !taskView(head.task).hasNoTarget;
  const hasError = items[0]?.wrong === undefined;
  const names = (items[0] ? inputColumns(head, items[0]) : [])
    .filter((name) => !hasAnswers || !head.columns.includes(name))
    .slice(0, MAX_COLUMNS);
  const [unit = "row", ...otherUnits] = new Set(items.map(({ origin }) => origin.unit));
  const [holder, ...otherHolders] = new Set(items.map(({ origin }) => holderOf(origin)));
  const isMixed = otherHolders.length > 0;
  const titles = [
    otherUnits.length > 0 ? "Row" : titleOf(unit),
    ...(isMixed ? ["In"] : []),
    ...(hasAnswers ? ["Actual", "Predicted"] : []),
    ...(hasError ? ["Error"] : []),
    ...names,
  ];
  return (
    <div className="scrolls rows">
      {holder && !isMixed && <Text size="xs" c="dimmed" px="sm" truncate>{`Numbered as in ${holder}`}</Text>}
      <Table stickyHeader highlightOnHover fz="xs" verticalSpacing={4} className="figures" aria-label="Rows">
        <Table.Thead>
          <Table.Tr>
            {[...titles.entries()].map(([place, title]) => (
              <Table.Th key={place}>{title}</Table.Th>
            ))}
          </Table.Tr>
        </Table.Thead>
        <Table.Tbody>
          {items.map((example) => (
            <Table.Tr key={example.row} onClick={() => open(example.row)}>
              <Table.Td>
                <UnstyledButton aria-label={`Open ${describePlace(example.origin)}`}>
                  {example.origin.number}
                </UnstyledButton>
              </Table.Td>
              {isMixed && <Table.Td>{holderOf(example.origin)}</Table.Td>}
              {hasAnswers && (
                <>
                  <Table.Td className="answer">
                    <div>{formatAnswer(example.actual)}</div>
                  </Table.Td>
                  <Table.Td className="answer">
                    <div>
                      <Predicted example={example} />
                    </div>
                  </Table.Td>
                </>
              )}
              {hasError && <Table.Td fw={600}>{formatError(head, example)}</Table.Td>}
              {names.map((name) => (
                <Table.Td key={name} data-long={String(example.cells[name]).length > 30 || undefined}>
                  <div>
                    <OwnCell example={example} name={name} />
                  </div>
                </Table.Td>
              ))}
            </Table.Tr>
          ))}
        </Table.Tbody>
      </Table>
    </div>
  );
}

/** Lays a button that plays the row's clip, if it has one, over its tile. */
function withPlayButton({ evaluation }: EvaluatedHead, { row, cells }: Example, tile: ReactNode) {
  const [column = "", clip] = Object.entries(cells).find(([, cell]) => isClip(cell)) ?? [];
  if (!isClip(clip)) return tile;
  return (
    <ClipTile key={row} datasetId={evaluation.dataset_id} column={column} clip={clip}>
      {tile}
    </ClipTile>
  );
}

function Gallery({ subject, items }: ItemsProps) {
  const { open } = useView();
  const { head } = subject;
  const { caption } = taskView(head.task);
  const sets = items.map((example) => ({ example, images: imagesOf(subject, example, 192) }));
  return (
    <>
      {head.has_pictures && (
        <Text size="xs" c="dimmed" px="sm">
          {sets[0]?.images.map(({ name }) => name).join(" · ")}
        </Text>
      )}
      <div
        className="scrolls gallery"
        style={{ "--across": Math.max(...sets.map(({ images }) => images.length)) }}
      >
        {sets.map(({ example, images }) =>
          withPlayButton(
            subject,
            example,
            <UnstyledButton
              key={example.row}
              title={describeOrigin(example.origin)}
              onClick={() => open(example.row)}
            >
              {images.map((image) => (
                <ExampleImage key={image.name} {...image} head={head} example={example} />
              ))}
              <span className="origin">
                {example.origin.image?.split("/").at(-1) ?? describeOrigin(example.origin)}
              </span>
              {caption || example.actual === undefined || head.has_pictures ? (
                <span>{caption?.(example) ?? `Error ${formatError(head, example)}`}</span>
              ) : (
                <>
                  <span>{formatAnswer(example.actual)}</span>
                  <span>
                    → <Predicted example={example} />
                  </span>
                </>
              )}
            </UnstyledButton>,
          ),
        )}
      </div>
    </>
  );
}
