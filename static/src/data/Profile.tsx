/** Shows a chart of each column, and what looks wrong with the data. */

import { Badge, Group, Stack, Text } from "@mantine/core";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { profileQuery } from "../api/queries";
import type { Dataset, Profile as Report } from "../api/types";
import { BoxHistograms, describeBoxProfile } from "../boxes/BoxProfile";
import { Bars, Histogram } from "../charts/Histogram";
import { formatCount, formatNumber, formatShare } from "../shell/format";
import { Warnings } from "../shell/Message";
import { Loaded } from "../shell/states";
import { formatSeconds } from "../sound/times";
import { Cell } from "./Cell";
import { ColumnPager, useColumnPaging } from "./ColumnPager";
import { DataImage, thumbnailAddress } from "./DataImage";
import { describeColumn } from "./describe";
import { Outliers } from "./Outliers";

type Column = Omit<Report["columns"][number], "widths" | "heights">;

const MAX_CLASSES = 5;

export function Profile({ dataset, targets }: { dataset: Dataset; targets: string[] }) {
  const paging = useColumnPaging(36);
  const query = useQuery({
    ...profileQuery(dataset.id, targets, paging.query),
    placeholderData: keepPreviousData,
  });
  return (
    <Loaded query={query} what="the profile">
      {(profile) => (
        <Stack gap="sm">
          <Warnings texts={dataset.warnings} />
          <Outliers dataset={dataset} findings={profile.findings.filter(({ code }) => code === "outlier")} />
          <Warnings
            texts={profile.findings.filter(({ code }) => code !== "outlier").map(({ message }) => message)}
          />
          <ColumnPager paging={paging} found={profile.total_columns} />
          <div className="tiles" style={{ "--tile": dataset.columns.length > 2 ? "230px" : "340px" }}>
            {profile.columns.map((column) => (
              <ColumnCard
                key={column.name}
                dataset={dataset}
                profile={profile}
                column={column}
                isTarget={targets.includes(column.name)}
              />
            ))}
          </div>
        </Stack>
      )}
    </Loaded>
  );
}

interface ColumnProps {
  dataset: Dataset;
  profile: Pick<Report, "rows" | "sample_rows">;
  column: Column;
}

function formatDate(seconds: number): string {
  return new Date(1000 * seconds).toISOString().slice(0, 10);
}

function describeSounds({ min, max, sample_rates, channels }: Column): string {
  const lengths = [...new Set([min, max].map((seconds) => formatSeconds(seconds ?? 0)))].join(" to ");
  const rates = sample_rates?.map(({ value }) => formatNumber(value / 1000, 5)).join(", ");
  const layouts = channels?.map(({ value }) => ["mono", "stereo"][value - 1] ?? `${value} channels`);
  return `${lengths} · ${rates} kHz · ${layouts?.join(", ")}`;
}

function describeValues({ type, min, max, mean, std, distinct, sizes, boxes }: Column): string {
  if (boxes) return describeBoxProfile(boxes, mean ?? 0);
  if (sizes?.length)
    return `${sizes.length > 1 ? "most often " : ""}${sizes[0]?.width}×${sizes[0]?.height} pixels`;
  if (mean === null || std === null || type === "date") return "";
  if (type !== "text") return `mean ${formatNumber(mean)} ± ${formatNumber(std, 3)}`;
  const lengths = [...new Set([min, max])].map((length) => formatCount(length ?? 0)).join(" to ");
  return `${distinct === null ? "" : `${formatCount(distinct)} different · `}${lengths} characters`;
}

function isProse({ dataset, column }: ColumnProps): boolean {
  return dataset.columns.some(({ name, prose }) => prose && name === column.name);
}

function figuresOf(props: ColumnProps): string {
  const {
    column,
    profile: { rows },
  } = props;
  if (isProse(props)) {
    const about = column.sampled === rows ? "" : "about ";
    return `${about}${formatCount(Math.round(rows * (column.mean ?? 0)))} characters`;
  }
  const { gaps } = column;
  const missing = gaps > 0 ? `${formatCount(gaps)} missing (${formatShare(gaps / rows)})` : "none missing";
  return [(column.sample_rates ? describeSounds : describeValues)(column), missing]
    .filter(Boolean)
    .join(" · ");
}

function ColumnCard({ isTarget, ...props }: ColumnProps & { isTarget: boolean }) {
  const { dataset, column } = props;
  const declared = dataset.columns.find(({ name }) => name === column.name);
  return (
    <Stack
      component="article"
      aria-label={column.name}
      className="card column-card"
      data-target={isTarget || undefined}
      gap={6}
      p="xs"
    >
      <Group gap={6} wrap="nowrap">
        <Text size="sm" fw={600} truncate title={column.name}>
          {column.name}
        </Text>
        {isTarget && <Badge flex="none">Target</Badge>}
        <Text size="xs" c="dimmed" ml="auto" flex="none">
          {declared && describeColumn(declared)}
        </Text>
      </Group>
      <Stack gap={2} flex={1} justify="center">
        <Drawing {...props} />
      </Stack>
      <Text size="xs" c="dimmed" className="figures">
        {figuresOf(props)}
      </Text>
    </Stack>
  );
}

function Drawing({
  dataset,
  profile,
  column: { name, type, histogram, min, max, classes, thumbnails, boxes },
}: ColumnProps) {
  if (boxes) {
    return (
      <>
        {classes && <Balance name={name} classes={classes} />}
        <BoxHistograms perImage={histogram} sides={boxes.sides} />
      </>
    );
  }
  if (thumbnails?.length) {
    return (
      <>
        <div className="thumbnails">
          {thumbnails.slice(0, 10).map((row) => (
            <DataImage
              key={row}
              className={type === "audio" ? "row-image stretched" : "row-image"}
              alt=""
              src={thumbnailAddress(dataset.id, name, row, 64)}
            />
          ))}
        </div>
        {classes && <Balance name={name} classes={classes} />}
        {type === "audio" && histogram && min !== max && (
          <Histogram label={`Lengths of ${name}`} {...histogram} format={formatSeconds} />
        )}
      </>
    );
  }
  if (type === "text") {
    return [...profile.sample_rows.slice(0, 4).entries()].map(([index, row]) => (
      <Text key={index} size="xs" truncate>
        <Cell value={row[name]} />
      </Text>
    ));
  }
  if (histogram && (!classes || classes.length > MAX_CLASSES)) {
    // The bins of whole numbers reach half a step past the values.
    const edges = histogram.edges.map((edge) => Math.min(Math.max(edge, min ?? edge), max ?? edge));
    return (
      <Histogram
        label={`Histogram of ${name}`}
        edges={edges}
        counts={histogram.counts}
        format={type === "date" ? formatDate : undefined}
      />
    );
  }
  return classes && <Balance name={name} classes={classes} />;
}

/** Shows how common each class is. Many classes scroll, the most common first. */
function Balance({ name, classes }: { name: string; classes: NonNullable<Column["classes"]> }) {
  const isLong = classes.length > MAX_CLASSES;
  const ordered = isLong ? classes.toSorted((a, b) => b.count - a.count) : classes;
  return (
    <div className="scrolls balance" tabIndex={isLong ? 0 : undefined}>
      <Bars
        label={`Classes of ${name}`}
        bars={ordered.map(({ label, count }) => [label, count])}
        format={formatCount}
      />
    </div>
  );
}
