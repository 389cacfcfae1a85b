import { SegmentedControl, Text } from "@mantine/core";
import { useElementSize } from "@mantine/hooks";
import { useState } from "react";
import { formatCompact } from "../../shell/format";
import { Section } from "../../shell/Page";
import { formatScore, type Scored, scoreTitle } from "../ranking";
import { colourOf, type SweepView } from "../view";
import { axisOver, scoreAxis } from "./axes";
import { frontier } from "./frontier";
import { TrialMark } from "./TrialMark";

const MEASURES = {
  parameter_count: { title: "Parameters", short: "Size" },
  multiply_adds: { title: "Multiply-adds for one prediction", short: "Work" },
};

type Measure = keyof typeof MEASURES;

const [HEIGHT, LEFT, RIGHT, TOP, BOTTOM, INSET] = [170, 40, 4, 2, 32, 9];

export function SizePlot(view: SweepView) {
  const [measure, setMeasure] = useState<Measure>("parameter_count");
  const sizes = new Set(view.ranked.map((trial) => trial[measure]));
  const choice = (
    <SegmentedControl<Measure>
      aria-label="Measure"
      data={Object.entries(MEASURES).map(([value, { short }]) => ({ value: value as Measure, label: short }))}
      value={measure}
      onChange={setMeasure}
    />
  );
  return (
    <Section title="Score against size" actions={view.ranked.length > 1 && choice}>
      {sizes.size > 1 ? (
        <Dots {...view} measure={measure} />
      ) : (
        <Text size="xs" c="dimmed">
          {view.ranked.length > 1
            ? "These trials are all of one size. Search a width or a depth to see what a smaller model gives up."
            : "This takes two finished trials."}
        </Text>
      )}
    </Section>
  );
}

function Dots({ sweep, ranked, picked, pointed, point, measure }: SweepView & { measure: Measure }) {
  const { ref, width } = useElementSize();
  const sizeOf = (trial: Scored) => trial[measure] ?? 0;
  const [x, y] = [axisOver(ranked.map(sizeOf)), scoreAxis(sweep, ranked)];
  const across = (place: number) => LEFT + INSET + place * Math.max(0, width - LEFT - RIGHT - 2 * INSET);
  const down = (place: number) => HEIGHT - BOTTOM - INSET - place * (HEIGHT - TOP - BOTTOM - 2 * INSET);
  const at = (trial: Scored) => ({ cx: across(x.place(sizeOf(trial))), cy: down(y.place(trial.score)) });
  const best = frontier(ranked, sizeOf);
  const shown = ranked.find(({ number }) => number === pointed);
  const describe = (trial: Scored) =>
    `Trial ${trial.number}: ${formatScore(sweep, trial.score)} with ${formatCompact(sizeOf(trial))} ` +
    (measure === "parameter_count" ? "parameters" : "multiply-adds");
  return (
    <div ref={ref} className="plot trade-offs figures">
      <svg
        role="img"
        aria-label={`${scoreTitle(sweep)} against size. The best trade-offs: ${best.map(describe).join("; ")}.`}
        height={HEIGHT}
      >
        {x.ticks.map(([place, text]) => (
          <g key={place} transform={`translate(${across(place)})`}>
            <line y1={TOP} y2={HEIGHT - BOTTOM} />
            <text y={HEIGHT - BOTTOM + 13}>{text}</text>
          </g>
        ))}
        {y.ticks.map(([place, text]) => (
          <g key={place} transform={`translate(0 ${down(place)})`}>
            <line x1={LEFT} x2={Math.max(LEFT, width - RIGHT)} />
            <text x={LEFT - 5} y={3} style={{ textAnchor: "end" }}>
              {text}
            </text>
          </g>
        ))}
        <text x={across(0.5)} y={HEIGHT - 4}>
          {MEASURES[measure].title}
        </text>
        <polyline
          className="plot-guide"
          points={best
            .map(at)
            .map(({ cx, cy }) => `${cx},${cy}`)
            .join(" ")}
        />
        {[...ranked.entries()].reverse().map(([rank, trial]) => (
          <TrialMark key={trial.number} trial={trial} picked={picked} point={point}>
            <circle className={best.includes(trial) ? "ring" : "reach"} {...at(trial)} r={6} />
            <circle {...at(trial)} r={3.25} fill={colourOf(rank, ranked.length)} />
          </TrialMark>
        ))}
        {shown && <circle className="pointed" {...at(shown)} r={6} />}
      </svg>
      <Text size="xs" c="dimmed" mt={4} mih="2lh">
        {shown
          ? `${describe(shown)}.`
          : "Better scores are at the top. Rings mark the best trade-offs: nothing smaller scores as well."}
      </Text>
    </div>
  );
}
