import { Text } from "@mantine/core";
import { isPicture, pictureAddress } from "../checkpoints/rows";
import { Picture } from "./Picture";

export function Cell({ value, most = 8 }: { value: unknown; most?: number }) {
  if (value === null || value === undefined) {
    return (
      <Text span inherit c="dimmed" fs="italic">
        missing
      </Text>
    );
  }
  if (isPicture(value)) return <Picture className="specimen" alt="" src={pictureAddress(value)} />;
  if (!Array.isArray(value)) return formatScalar(value);
  const values = value.flat(Number.POSITIVE_INFINITY);
  return `${values.slice(0, most).map(formatScalar).join(", ")}${values.length > most ? ", …" : ""}`;
}

/** Seven digits are what float32 holds, so 0.1 does not show as 0.10000000149. */
function formatScalar(value: unknown): string {
  return String(typeof value === "number" && !Number.isInteger(value) ? Number(value.toPrecision(7)) : value);
}
