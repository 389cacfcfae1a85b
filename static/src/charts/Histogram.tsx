import "./chart.css";

import { formatCount, formatNumber } from "../shell/format";

interface HistogramProps {
  label: string;
  edges: number[];
  counts: number[];
  height?: number;
  format?: (edge: number) => string;
}

/** Keeps a bin that holds anything visible beside one that holds nearly all. */
const MIN_BAR = 0.02;

export function Histogram({ label, edges, counts, height = 64, format = formatNumber }: HistogramProps) {
  const maximum = Math.max(1, ...counts);
  const at = (index: number) => format(edges.at(index) ?? 0);
  return (
    <div className="histogram figures">
      <svg
        role="img"
        aria-label={`${label}, from ${at(0)} to ${at(-1)}`}
        height={height}
        viewBox={`0 0 ${counts.length} 1`}
        preserveAspectRatio="none"
      >
        {[...counts.entries()].map(([bin, count]) => {
          const size = count && Math.max(MIN_BAR, count / maximum);
          return (
            <g key={bin}>
              <title>{`${at(bin)} to ${at(bin + 1)}: ${formatCount(count)}`}</title>
              <rect x={bin} width={1} height={1} />
              <rect x={bin + 0.06} y={1 - size} width={0.88} height={size} />
            </g>
          );
        })}
      </svg>
      <div>
        <span>{at(0)}</span>
        <span>{at(-1)}</span>
      </div>
    </div>
  );
}

interface BarsProps {
  label: string;
  bars: [label: string, value: number][];
  format: (value: number) => string;
  /** Gives the value of a full bar, which by default is the largest. */
  full?: number;
}

export function Bars({ label, bars, format, full = Math.max(...bars.map(([, value]) => value)) }: BarsProps) {
  return (
    <ul className="bars figures" aria-label={label}>
      {bars.map(([name, value]) => (
        <li key={name}>
          <span title={name}>{name}</span>
          <i style={{ width: `${(100 * value) / (full || 1)}%` }} />
          <data value={value}>{format(value)}</data>
        </li>
      ))}
    </ul>
  );
}
