/** Names an evaluated row as the person's own files do. */

import { titleOf } from "../shell/format";
import type { Example } from "./queries";

type Origin = Example["origin"];

/** Returns what a row's number counts in. It is empty for a dataset of one part and no table. */
export function holderOf({ file, split }: Origin): string {
  return file ?? (split === null ? "" : `the ${split} split`);
}

export function describePlace(origin: Origin): string {
  return [`${origin.unit} ${origin.number}`, holderOf(origin)].filter(Boolean).join(" of ");
}

export function describeOrigin(origin: Origin): string {
  const { image, file } = origin;
  if (image === null) return titleOf(origin.unit) + describePlace(origin).slice(origin.unit.length);
  return file === null ? image : `${image}, ${describePlace(origin)}`;
}
