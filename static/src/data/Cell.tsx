import { Text } from "@mantine/core";
import { isRecord } from "../document/graph";

const VALUES_SHOWN = 8;

export function Cell({ value }: { value: unknown }) {
  if (value === null || value === undefined) {
    return (
      <Text span inherit c="dimmed" fs="italic">
        missing
      </Text>
    );
  }
  if (isRecord(value) && typeof value.base64 === "string") {
    return <img className="thumbnail" alt="" src={`data:image/png;base64,${value.base64}`} />;
  }
  if (!Array.isArray(value)) return formatScalar(value);
  const values = value.flat(Number.POSITIVE_INFINITY);
  return `${values.slice(0, VALUES_SHOWN).map(formatScalar).join(", ")}${values.length > VALUES_SHOWN ? ", …" : ""}`;
}

/** Seven digits are what float32 holds, so 0.1 does not show as 0.10000000149. */
function formatScalar(value: unknown): string {
  return String(typeof value === "number" && !Number.isInteger(value) ? Number(value.toPrecision(7)) : value);
}
