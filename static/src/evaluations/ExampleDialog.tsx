/** Shows one row: what the model was given, what it answered, and why. */

import { Modal, Stack, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { Bars } from "../charts/Histogram";
import { Explanation } from "../explain/Explanation";
import { formatShare } from "../shell/format";
import { Facts } from "../shell/Page";
import { Loaded } from "../shell/states";
import { ClipPlayer, isClip } from "../sound/DatasetClip";
import { taskView } from "../tasks/registry";
import { NearestRows } from "./NearestRows";
import { describeOrigin } from "./origins";
import { ExampleImage, formatError, imageColumns, imagesOf, OwnCell } from "./parts";
import { type EvaluatedHead, type Example, exampleQuery } from "./queries";
import { useView } from "./view";

export function ExampleDialog(subject: EvaluatedHead) {
  const { row, change } = useView();
  return (
    <Modal
      opened={row !== undefined}
      onClose={() => change({ row: null })}
      size={1040}
      title={row !== undefined && <Title subject={subject} row={row} />}
    >
      {row !== undefined && <Contents subject={subject} row={row} />}
    </Modal>
  );
}

function Title({ subject, row }: { subject: EvaluatedHead; row: number }) {
  const example = useQuery(exampleQuery(subject, row, useView().threshold)).data;
  return example ? describeOrigin(example.origin) : "Row";
}

function Contents({ subject, row }: { subject: EvaluatedHead; row: number }) {
  const { checkpoint_id, dataset_id } = subject.evaluation;
  const { threshold } = useView();
  const query = useQuery(exampleQuery(subject, row, threshold));
  return (
    <Loaded query={query} what="this row">
      {(example) => (
        <div className="halves example">
          <Stack gap="md">
            <Details subject={subject} example={example} />
            {taskView(subject.head.task).hasMap && checkpoint_id !== null && (
              <NearestRows subject={subject} example={example} />
            )}
          </Stack>
          <Stack gap="sm">
            <h3 className="eyebrow">Why</h3>
            {checkpoint_id === null ? (
              <Text size="sm" c="dimmed">
                An explanation needs the weights, and this checkpoint has been deleted or replaced. A named
                one is kept.
              </Text>
            ) : (
              <Explanation
                key={row}
                checkpointId={checkpoint_id}
                datasetId={dataset_id}
                row={row}
                output={subject.head.output}
                threshold={threshold ?? subject.evaluation.threshold}
              />
            )}
          </Stack>
        </div>
      )}
    </Loaded>
  );
}

function Details({ subject, example }: { subject: EvaluatedHead; example: Example }) {
  const { head } = subject;
  const view = taskView(head.task);
  const images = imagesOf(subject, example, 512).filter(({ name }) => !isClip(example.cells[name]));
  const names = Object.keys(example.cells).filter((name) => !imageColumns(example).includes(name));
  return (
    <Stack gap="sm">
      <h3 className="eyebrow">Answer</h3>
      <Facts facts={view.facts?.(head, example) ?? [["Error", formatError(head, example)]]} />
      {example.probabilities && (
        <Bars
          label="Probabilities"
          bars={Object.entries(example.probabilities).sort(([, a], [, b]) => b - a)}
          format={formatShare}
          full={1}
        />
      )}
      {view.Example && <view.Example head={head} example={example} />}
      {Object.entries(example.cells).map(
        ([name, cell]) =>
          isClip(cell) && (
            <ClipPlayer key={name} datasetId={subject.evaluation.dataset_id} column={name} clip={cell} />
          ),
      )}
      {images.length > 0 && (
        <div className="row-images">
          {images.map((image) => (
            <figure key={image.name}>
              <ExampleImage {...image} head={head} example={example} isLarge />
              <figcaption>{image.name}</figcaption>
            </figure>
          ))}
        </div>
      )}
      {names.length > 0 && (
        <>
          <h3 className="eyebrow">{example.reconstruction ? "Input → reconstruction" : "In the dataset"}</h3>
          <Facts facts={names.map((name) => [name, <OwnCell key={name} example={example} name={name} />])} />
        </>
      )}
    </Stack>
  );
}
