import { Text } from "@mantine/core";
import { imageAddress, isImage } from "../checkpoints/rows";
import { DataImage } from "./DataImage";

export function Cell({ value, most = 8 }: { value: unknown; most?: number }) {
  if (value === null || value === undefined) {
    return (
      <Text span inherit c="dimmed" fs="italic">
        missing
      </Text>
    );
  }
  if (isImage(value)) return <DataImage className="specimen" alt="" src={imageAddress(value)} />;
  if (!Array.isArray(value)) return formatScalar(value);
  const values = value.flat(Number.POSITIVE_INFINITY);
  return `${values.slice(0, most).map(formatScalar).join(", ")}${values.length > most ? ", …" : ""}`;
}

/** Formats a value. A typed number stays whole, and a computed one gets float32's seven digits. */
function formatScalar(value: unknown): string {
  if (typeof value !== "number" || Number.isInteger(value)) return String(value);
  return String(Number(value.toPrecision(12)) === value ? value : Number(value.toPrecision(7)));
}
