import { Text } from "@mantine/core";
import type { SyntheticEvent } from "react";
import { isRecord } from "../document/graph";

const VALUES_SHOWN = 8;
const FAINT = 32;

export function Cell({ value }: { value: unknown }) {
  if (value === null || value === undefined) {
    return (
      <Text span inherit c="dimmed" fs="italic">
        missing
      </Text>
    );
  }
  if (isRecord(value) && typeof value.base64 === "string") {
    return (
      <img className="thumbnail" alt="" src={`data:image/png;base64,${value.base64}`} onLoad={brighten} />
    );
  }
  if (!Array.isArray(value)) return formatScalar(value);
  const values = value.flat(Number.POSITIVE_INFINITY);
  return `${values.slice(0, VALUES_SHOWN).map(formatScalar).join(", ")}${values.length > VALUES_SHOWN ? ", …" : ""}`;
}

/** Pictures with few grey levels, such as 0 to 16, would otherwise look black. */
function brighten({ currentTarget: image }: SyntheticEvent<HTMLImageElement>): void {
  const { naturalWidth: width, naturalHeight: height } = image;
  const context = new OffscreenCanvas(width, height).getContext("2d") as OffscreenCanvasRenderingContext2D;
  context.drawImage(image, 0, 0);
  const { data } = context.getImageData(0, 0, width, height);
  const peak = data.reduce((most, level, index) => (index % 4 === 3 ? most : Math.max(most, level)), 1);
  image.style.filter = peak <= FAINT ? `brightness(${255 / peak})` : "";
}

/** Seven digits are what float32 holds, so 0.1 does not show as 0.10000000149. */
function formatScalar(value: unknown): string {
  return String(typeof value === "number" && !Number.isInteger(value) ? Number(value.toPrecision(7)) : value);
}
