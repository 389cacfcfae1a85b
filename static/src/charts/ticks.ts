import { formatCompact, formatNumber } from "../shell/format";

/** Returns round values in a range, with labels that tell them apart. */
export function ticksOf([low, high]: [number, number]): [number, string][] {
  const power = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = power * ([1, 2, 5].find((digit) => digit * power * 5.001 >= high - low) ?? 10);
  const first = Math.ceil(low / step);
  const values = Array.from(
    { length: Math.floor(high / step + 1e-9) - first + 1 },
    (_, n) => (first + n) * step || 0,
  );
  const size = Math.max(-low, high);
  const digits = Math.min(15, Math.ceil(Math.log10(size / step)) + 1);
  return values.map((at) => [at, size >= 1e4 && digits <= 3 ? formatCompact(at) : formatNumber(at, digits)]);
}
