import { Text } from "@mantine/core";
import { areBoxes, describeBoxes } from "../boxes/drawing";
import { imageAddress, isImage } from "../checkpoints/rows";
import { DataImage } from "./DataImage";

export function Cell({ value, maximum = 8 }: { value: unknown; maximum?: number }) {
  if (value === null || value === undefined) {
    return (
      <Text span inherit c="dimmed" fs="italic">
        missing
      </Text>
    );
  }
  if (isImage(value)) return <DataImage className="specimen" alt="" src={imageAddress(value)} />;
  if (areBoxes(value)) return describeBoxes(value);
  if (!Array.isArray(value)) return formatScalar(value);
  const values = value.flat(Number.POSITIVE_INFINITY);
  return `${values.slice(0, maximum).map(formatScalar).join(", ")}${values.length > maximum ? ", …" : ""}`;
}

/** Formats a value. A typed number stays whole, and a computed one gets float32's seven digits. */
function formatScalar(value: unknown): string {
  if (typeof value !== "number" || Number.isInteger(value)) return String(value);
  return String(Number(value.toPrecision(12)) === value ? value : Number(value.toPrecision(7)));
}
