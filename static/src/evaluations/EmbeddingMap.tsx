/** Draws the rows where the model places them, and lists those whose neighbours have other labels. */

import "./map.css";

import { Button, Group, Stack, Text, UnstyledButton, useComputedColorScheme } from "@mantine/core";
import { useElementSize } from "@mantine/hooks";
import { useQuery } from "@tanstack/react-query";
import { type MouseEvent, useMemo, useState } from "react";
import { COLORS } from "../charts/Chart";
import { counted, formatCount, formatNumber } from "../shell/format";
import { Section } from "../shell/Page";
import { Loaded, Waiting } from "../shell/states";
import { taskView } from "../tasks/registry";
import { byClass, byValue, type Colouring, rampAt } from "./colouring";
import { formatAnswer, Predicted } from "./parts";
import { type EvaluatedHead, exampleQuery, type MapPoint, mapQuery } from "./queries";
import { RowPreview } from "./RowPreview";
import { useView } from "./view";

const [HEIGHT, MARGIN, REACH] = [400, 12, 12];
const [MAX_CLASSES, MAX_SUSPECTS] = [24, 8];
const MAX_SUSPECT_AGREEMENT = 0.2;
const MARKED_SHARE = 0.05; // of a regression's rows

export function EmbeddingMap(subject: EvaluatedHead) {
  const { isMapped, threshold, change } = useView();
  const query = useQuery({ ...mapQuery(subject, { threshold }), enabled: isMapped });
  return (
    <Section title="Embedding map">
      {!isMapped ? (
        <Group justify="space-between" wrap="nowrap">
          <Text size="sm" c="dimmed">
            Rows that the model takes to be alike lie together. One among those of another label may be
            labelled wrongly.
          </Text>
          <Button variant="default" flex="none" onClick={() => change({ map: "on" })}>
            Draw the map
          </Button>
        </Group>
      ) : query.isPending ? (
        <Stack py="xl">
          <Waiting label="Placing the rows, which can take a minute" />
        </Stack>
      ) : (
        <Loaded query={query} what="the map">
          {(map) => <Drawn subject={subject} {...map} />}
        </Loaded>
      )}
    </Section>
  );
}

interface PointsProps {
  subject: EvaluatedHead;
  points: MapPoint[];
}

function Drawn({ subject, points, rows, layer }: PointsProps & { rows: number; layer: string }) {
  const { columns, task } = subject.head;
  const { palette } = COLORS[useComputedColorScheme()];
  const column = Math.max(0, columns.indexOf(useView().column ?? ""));
  const hasClasses = !!taskView(task).chooses;
  const colouring = useMemo(
    () => (hasClasses ? byClass(points, palette) : byValue(points, column)),
    [hasClasses, points, palette, column],
  );
  const [only, setOnly] = useState<string>();
  return (
    <>
      <Dots subject={subject} points={points} colouring={colouring} only={only} />
      <div className="map-legend figures">
        {colouring.classes.slice(0, MAX_CLASSES).map(([name, colour]) => (
          <UnstyledButton
            key={name}
            aria-pressed={name === only}
            onClick={() => setOnly(name === only ? undefined : name)}
          >
            <i style={{ background: colour }} />
            {name}
          </UnstyledButton>
        ))}
        {colouring.classes.length > MAX_CLASSES && (
          <span>and {colouring.classes.length - MAX_CLASSES} more</span>
        )}
        {colouring.range && (
          <span>
            {columns[column]} {formatNumber(colouring.range[0])}
            <i
              className="ramp"
              style={{ background: `linear-gradient(to right, ${[0, 0.25, 0.5, 0.75, 1].map(rampAt)})` }}
            />
            {formatNumber(colouring.range[1])}
          </span>
        )}
        <span>
          <i className="ring" />
          {hasClasses ? "Mistake" : "Largest errors"}
        </span>
      </div>
      <Text size="xs" c="dimmed">
        {points.length < rows &&
          `This is a sample: ${formatCount(points.length)} of ${counted(rows, "row")}, with more than their share of the worst. `}
        It is a t-SNE of <code>{layer}</code>, so only nearness has a meaning. Click a dot to see its row and
        the nearest training rows.
      </Text>
      <Suspects subject={subject} points={points} />
    </>
  );
}

function Dots({ subject, points, colouring, only }: PointsProps & { colouring: Colouring; only?: string }) {
  const { open } = useView();
  const { ref, width } = useElementSize<HTMLDivElement>();
  const [hovered, setHovered] = useState<MapPoint>();
  const placed = useMemo(
    () =>
      points.map((point, rank) => ({
        point,
        cx: MARGIN + point.x * Math.max(0, width - 2 * MARGIN),
        cy: MARGIN + point.y * (HEIGHT - 2 * MARGIN),
        isMarked: point.wrong ?? rank < points.length * MARKED_SHARE,
      })),
    [points, width],
  );
  // The worst are drawn last, so that nothing covers them.
  const dots = useMemo(
    () =>
      [...placed]
        .reverse()
        .map(({ point, cx, cy, isMarked }) => (
          <circle
            key={point.row}
            cx={cx}
            cy={cy}
            r={(placed.length > 400 ? 2.5 : 4) + (isMarked ? 1 : 0)}
            fill={colouring.of(point)}
            opacity={only === undefined || only === formatAnswer(point.actual) ? undefined : 0.08}
            data-marked={isMarked || undefined}
          />
        )),
    [placed, colouring, only],
  );
  function nearest({ currentTarget, clientX, clientY }: MouseEvent) {
    const { left, top } = currentTarget.getBoundingClientRect();
    const distances = placed.map(({ cx, cy }) => Math.hypot(left + cx - clientX, top + cy - clientY));
    return placed[distances.indexOf(Math.min(REACH, ...distances))]?.point;
  }
  const at = placed.find(({ point }) => point === hovered);
  return (
    <div ref={ref} className="map">
      {/* biome-ignore lint/a11y/useKeyWithClickEvents: the rows of the dots are also in a list of buttons */}
      <svg
        role="img"
        aria-label="The rows, placed by their embeddings"
        height={HEIGHT}
        cursor={hovered && "pointer"}
        onMouseMove={(event) => setHovered(nearest(event))}
        onMouseLeave={() => setHovered(undefined)}
        onClick={(event) => {
          const point = nearest(event);
          if (point) open(point.row);
        }}
      >
        {dots}
        {at && <circle cx={at.cx} cy={at.cy} r={8} fill="none" stroke="var(--accent)" strokeWidth={2} />}
      </svg>
      {at && (
        <div
          role="tooltip"
          className="card"
          style={{ [at.point.x > 0.5 ? "left" : "right"]: 6, [at.point.y > 0.5 ? "top" : "bottom"]: 6 }}
        >
          <MappedRow subject={subject} row={at.point.row} />
        </div>
      )}
    </div>
  );
}

function MappedRow({ subject, row }: { subject: EvaluatedHead; row: number }) {
  const example = useQuery(exampleQuery(subject, row, useView().threshold)).data;
  if (!example) return "…";
  return (
    <RowPreview head={subject.head} datasetId={subject.evaluation.dataset_id} row={example}>
      <b>{formatAnswer(example.actual)}</b> → <Predicted example={example} />
    </RowPreview>
  );
}

function Suspects({ subject, points }: PointsProps) {
  const { open } = useView();
  const [limit, setLimit] = useState(MAX_SUSPECTS);
  const suspects = points.filter(({ agreement }) => agreement !== null && agreement <= MAX_SUSPECT_AGREEMENT);
  if (suspects.length === 0) return null;
  return (
    <Stack gap={4} component="section" aria-label="Labels to check">
      <h3 className="eyebrow">Labels to check</h3>
      <Text size="xs" c="dimmed">
        For {counted(suspects.length, "row")}, nearly all of the nearest training rows have another label.
      </Text>
      {suspects.slice(0, limit).map(({ row }) => (
        <UnstyledButton key={row} className="suspect" onClick={() => open(row)}>
          <MappedRow subject={subject} row={row} />
        </UnstyledButton>
      ))}
      {suspects.length > limit && (
        <Button variant="subtle" onClick={() => setLimit(limit + 3 * MAX_SUSPECTS)}>
          Show more
        </Button>
      )}
    </Stack>
  );
}
