/** Shows the options for reading the boxes of images. */

import { Select, SimpleGrid } from "@mantine/core";
import type { TableOptions } from "../api/types";
import { withSetting } from "../shell/SettingField";

const CHOICES = [
  {
    key: "boxes",
    label: "Boxes",
    names: { coco: "COCO", voc: "Pascal VOC", yolo: "YOLO", table: "A table", none: "Read none" },
  },
  {
    key: "box_frame",
    label: "Box frame",
    names: { upright: "The upright image", stored: "Before EXIF rotation" },
  },
] as const;

interface BoxOptionsProps {
  options: TableOptions;
  onChange: (options: TableOptions) => void;
}

export function BoxOptions({ options, onChange }: BoxOptionsProps) {
  return (
    <SimpleGrid cols={6} spacing="xs">
      {CHOICES.map(({ key, label, names }) => (
        <Select
          key={key}
          label={label}
          clearable
          placeholder="Detect"
          data={Object.entries(names).map(([value, label]) => ({ value, label }))}
          value={options[key] ?? null}
          onChange={(value) => onChange(withSetting(options, key, value))}
        />
      ))}
    </SimpleGrid>
  );
}
