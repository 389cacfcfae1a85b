/** Shows the image of a dataset's row with its boxes. A click enlarges it. */

import { Modal, Stack, Text, UnstyledButton } from "@mantine/core";
import { useState } from "react";
import type { Dataset } from "../api/types";
import { Cell } from "../data/Cell";
import { thumbnailAddress } from "../data/DataImage";
import { BoxedImage, BoxLegend } from "./BoxedImage";
import { areBoxes, byClass, classLegend } from "./drawing";

const PIXELS = { line: 128, tile: 384, large: 1280 };

interface RowProps {
  dataset: Dataset;
  row: Record<string, unknown>;
  /** Names the column of the image. */
  name: string;
  fit: "line" | "tile";
}

export function boxesColumn({ columns }: Dataset) {
  return columns.find(({ type }) => type === "boxes");
}

export function BoxedRowImage({ dataset, row, name, fit }: RowProps) {
  const [isOpen, setOpen] = useState(false);
  const column = boxesColumn(dataset);
  const classes = column?.classes ?? [];
  const cell = column && row[column.name];
  const boxes = areBoxes(cell) ? cell : [];
  const image = row[name] as { row: number; size?: number[] };
  const title = `${name} of row ${image.row + 1}`;
  const drawn = (fit: keyof typeof PIXELS) => (
    <BoxedImage
      fit={fit}
      alt={title}
      src={thumbnailAddress(dataset.id, name, image.row, PIXELS[fit])}
      size={image.size}
      boxes={byClass(boxes, classes)}
    />
  );
  const legend = classLegend(boxes, classes);
  return (
    <>
      <UnstyledButton display="block" onClick={() => setOpen(true)}>
        {drawn(fit)}
      </UnstyledButton>
      {isOpen && (
        <Modal opened onClose={() => setOpen(false)} title={`Row ${image.row + 1}`} size={720}>
          <Stack gap="xs">
            {drawn("large")}
            {legend.length > 0 ? (
              <BoxLegend label="Objects" items={legend} />
            ) : (
              <Text size="xs">
                <Cell value={cell} />
              </Text>
            )}
          </Stack>
        </Modal>
      )}
    </>
  );
}
