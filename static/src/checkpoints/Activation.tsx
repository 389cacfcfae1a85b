/** Shows what the layers of a model give for one sample. */

import { isGraph } from "../document/graph";
import { lossLayers } from "../document/loss";
import "../explain/explain.css";

import { Group, MultiSelect, Pagination, Stack, Text } from "@mantine/core";
import { memo, useState } from "react";
import type { Model } from "../api/types";
import { Histogram } from "../charts/Histogram";
import { Cell } from "../data/Cell";
import { imageOf, type Plane, signedColour } from "../explain/painting";
import { formatNumber, formatShape, formatShare } from "../shell/format";

const BINS = 24;
const PLANES_A_PAGE = 32;
const STRIP_WIDTH = 64;

interface LookInsideProps {
  model: Model;
  value: string[];
  onChange: (paths: string[]) => void;
}

/** Returns the path of every output of every layer that prediction computes. */
export function layerPaths({ graph, report }: Model): string[] {
  const left = isGraph(graph) ? lossLayers(graph) : new Set();
  const layers = report.layers.filter(({ path }) => !left.has(path.split(".")[0] ?? path));
  return layers.flatMap(({ path, output_shapes }) => [
    path,
    ...(output_shapes ?? []).slice(1).map((_, index) => `${path}:${index + 1}`),
  ]);
}

export function LookInside({ model, value, onChange }: LookInsideProps) {
  return (
    <MultiSelect
      label="Look inside"
      placeholder={value.length > 0 ? undefined : "Choose layers"}
      searchable
      limit={200}
      data={layerPaths(model)}
      value={value}
      onChange={onChange}
    />
  );
}

function shapeOf(value: unknown): number[] {
  return Array.isArray(value) ? [value.length, ...shapeOf(value[0])] : [];
}

/** Returns a sample as planes. A vector is wrapped into rows, and the end of the last is left clear. */
function planesOf(sample: unknown[], rank: number): Plane[] {
  if (rank > 1) return [sample].flat(rank - 2) as Plane[];
  const width = Math.min(STRIP_WIDTH, sample.length);
  const rows = Array.from({ length: Math.ceil(sample.length / width) }, (_, row) =>
    Array.from({ length: width }, (_, column) => Number(sample[row * width + column] ?? 0)),
  );
  return [rows];
}

function Planes({ path, planes, peak }: { path: string; planes: Plane[]; peak: number }) {
  const [page, setPage] = useState(1);
  const first = (page - 1) * PLANES_A_PAGE;
  const drawn = (plane: Plane) => ({
    width: plane[0]?.length,
    height: plane.length,
    ref(canvas: HTMLCanvasElement | null) {
      const image = canvas && imageOf(plane, (value) => signedColour(value / peak));
      if (image) canvas.getContext("2d")?.putImageData(image, 0, 0);
    },
  });
  const [only] = planes;
  if (only && planes.length === 1) {
    const height = Math.min(200, Math.max(16, 10 * only.length));
    const style = { height, maxWidth: Math.max(200, (height * (only[0]?.length ?? 1)) / only.length) };
    return (
      <canvas className="plane" role="img" aria-label={`Map of ${path}`} style={style} {...drawn(only)} />
    );
  }
  return (
    <>
      <div className="planes" role="img" aria-label={`Maps of ${path}`}>
        {[...planes.slice(first, first + PLANES_A_PAGE).entries()].map(([index, plane]) => (
          <canvas key={index} title={`Map ${first + index}`} {...drawn(plane)} />
        ))}
      </div>
      <Pagination
        hideWithOnePage
        withControls={false}
        total={Math.ceil(planes.length / PLANES_A_PAGE)}
        value={page}
        onChange={setPage}
      />
    </>
  );
}

const LAYOUTS = [`In rows of ${STRIP_WIDTH}`, "The first axis runs down", "A map for each channel"];

/** Shows a few values as they are, and many as images on one scale and as a histogram. */
export const Activation = memo(function Activation({ path, sample }: { path: string; sample: unknown }) {
  const values = Float64Array.from([sample].flat(Number.POSITIVE_INFINITY) as number[]).sort();
  const [minimum = 0, maximum = 0] = [values[0], values.at(-1)];
  const width = (maximum - minimum) / BINS || 1;
  const counts = Array<number>(BINS).fill(0);
  for (const value of values) {
    const bin = Math.min(BINS - 1, Math.floor((value - minimum) / width));
    counts[bin] = (counts[bin] ?? 0) + 1;
  }
  const edges = [...Array(BINS + 1).keys()].map((bin) => minimum + bin * width);
  const shape = shapeOf(sample);
  // Pooled channels are a vector, and would be as many maps of one pixel.
  const isVector = shape.includes(values.length);
  const rank = isVector ? 1 : shape.length;
  const peak = Math.max(-minimum, maximum) || 1;
  const zeros = values.filter((value) => value === 0).length / values.length;
  const layout = isVector && values.length <= STRIP_WIDTH ? "In order" : LAYOUTS[Math.min(rank, 3) - 1];
  return (
    <Stack gap={4}>
      <Group gap={6} fz="xs">
        <b className="quoted">{path}</b>
        <Text span inherit c="dimmed">
          {formatShape(shape)}
        </Text>
      </Group>
      {values.length > BINS ? (
        <>
          <Planes
            path={path}
            planes={planesOf(isVector ? [sample].flat(shape.length) : (sample as unknown[]), rank)}
            peak={peak}
          />
          <Text size="xs" c="dimmed">
            {layout}. Blue is above 0 and orange below, up to {formatNumber(peak, 3)}. {formatShare(zeros)}{" "}
            are 0.
          </Text>
          <Histogram label={`Values of ${path}`} edges={edges} counts={counts} height={36} />
        </>
      ) : (
        <Text size="xs" className="figures">
          <Cell value={sample} maximum={BINS} />
        </Text>
      )}
    </Stack>
  );
});
