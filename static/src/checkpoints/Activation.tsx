import { Group, Stack, Text } from "@mantine/core";
import { Histogram } from "../charts/Histogram";
import { Cell } from "../data/Cell";
import { formatShape } from "../shell/format";

const BINS = 24;

function shapeOf(value: unknown): number[] {
  return Array.isArray(value) ? [value.length, ...shapeOf(value[0])] : [];
}

/** What a layer gave for one sample: its values, or a histogram of many. */
export function Activation({ path, sample }: { path: string; sample: unknown }) {
  const values = ([sample].flat(Number.POSITIVE_INFINITY) as number[]).toSorted((a, b) => a - b);
  const [least = 0, most = 0] = [values[0], values.at(-1)];
  const width = (most - least) / BINS || 1;
  const counts = Array<number>(BINS).fill(0);
  for (const value of values) {
    const bin = Math.min(BINS - 1, Math.floor((value - least) / width));
    counts[bin] = (counts[bin] ?? 0) + 1;
  }
  const edges = [...Array(BINS + 1).keys()].map((bin) => least + bin * width);
  return (
    <Stack gap={4}>
      <Group gap={6} fz="xs">
        <b className="quoted">{path}</b>
        <Text span inherit c="dimmed">
          {formatShape(shapeOf(sample))}
        </Text>
      </Group>
      {values.length > BINS ? (
        <Histogram label={`Values of ${path}`} edges={edges} counts={counts} />
      ) : (
        <Text size="xs" className="figures">
          <Cell value={sample} most={BINS} />
        </Text>
      )}
    </Stack>
  );
}
