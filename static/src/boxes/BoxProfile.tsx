/** Shows how many boxes the images have, and how large those are. */

import { SimpleGrid, Text } from "@mantine/core";
import type { components } from "../api/schema";
import { Histogram } from "../charts/Histogram";
import { counted, formatCount, formatNumber } from "../shell/format";

type Schemas = components["schemas"];
type Bins = Schemas["Histogram"] | null;

export function describeBoxProfile(boxes: Schemas["BoxProfile"], mean: number): string {
  return [
    `${counted(boxes.count, "box", "boxes")}, ${formatNumber(mean, 3)} an image`,
    boxes.empty_images > 0 && `${counted(boxes.empty_images, "image")} with none`,
    boxes.ignored > 0 && `${formatCount(boxes.ignored)} ignored`,
  ]
    .filter(Boolean)
    .join(" · ");
}

export function BoxHistograms({ perImage, sides }: { perImage: Bins; sides: Bins }) {
  const charts = [
    { label: "Boxes in an image", bins: perImage, format: (edge: number) => formatCount(Math.trunc(edge)) },
    { label: "Side of a box, in pixels", bins: sides, format: (edge: number) => formatNumber(edge, 3) },
  ];
  return (
    <SimpleGrid cols={2} spacing="sm" mt={6}>
      {charts.map(
        ({ label, bins, format }) =>
          bins && (
            <div key={label}>
              <Text size="xs" c="dimmed">
                {label}
              </Text>
              <Histogram label={label} {...bins} height={48} format={format} />
            </div>
          ),
      )}
    </SimpleGrid>
  );
}
