import "../charts/chart.css";
import "./explain.css";

import { formatNumber } from "../shell/format";

interface Bar {
  name: string;
  value: number;
  spread?: number;
}

/** Draws bars to either side of zero, each with a line as long as its spread either way. */
export function SignedBars({ label, bars }: { label: string; bars: Bar[] }) {
  const minimum = Math.min(0, ...bars.map(({ value, spread = 0 }) => value - spread));
  const range = Math.max(0, ...bars.map(({ value, spread = 0 }) => value + spread)) - minimum || 1;
  const between = (one: number, other: number) => ({
    left: `${(100 * (Math.min(one, other) - minimum)) / range}%`,
    width: `${(100 * Math.abs(one - other)) / range}%`,
  });
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: a long list scrolls, by the keyboard too
    <ul className="bars signed-bars figures scrolls" aria-label={label} tabIndex={0}>
      {bars.map(({ name, value, spread }) => (
        <li key={name}>
          <span title={name}>{name}</span>
          <div className="track">
            <div className="zero" style={between(0, 0)} />
            <i data-against={value < 0 || undefined} style={between(0, value)} />
            {spread !== undefined && (
              <div className="spread" style={between(value - spread, value + spread)} />
            )}
          </div>
          <data value={value}>
            {formatNumber(value, 3)}
            {spread !== undefined && ` ± ${formatNumber(spread, 2)}`}
          </data>
        </li>
      ))}
    </ul>
  );
}
