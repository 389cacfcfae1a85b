import { Center, Checkbox, Group, Loader, SegmentedControl } from "@mantine/core";
import { useLocalStorage } from "@mantine/hooks";
import { useQuery } from "@tanstack/react-query";
import { stepsQuery } from "../api/queries";
import { isActive, type Job, type Metrics } from "../api/types";
import { Chart, type Line } from "../charts/Chart";
import { counted, formatNumber } from "../shell/format";
import { Loaded } from "../shell/states";
import { formatMetric, keyOf, metricNames, metricTitle, sourceOf } from "./metrics";

/** Lists the steps in which the axis widens, so that the start of a long run is not a sliver. */
const SPANS = [1, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000];

export function epochLine(rows: Metrics[], name: string, style: Pick<Line, "label" | "color">): Line[] {
  const y = rows.map((row) => row[name] ?? null);
  return y.some((value) => value !== null) ? [{ ...style, x: rows.map(({ epoch = 0 }) => epoch), y }] : [];
}

export function useLogScale() {
  const [isLogarithmic, set] = useLocalStorage({ key: "layersmith:log-loss", defaultValue: false });
  const control = (
    <Checkbox
      label="Loss on a log scale"
      checked={isLogarithmic}
      onChange={(event) => set(event.target.checked)}
    />
  );
  return { isLogarithmic, control };
}

interface CurvesProps {
  job: Job;
  rows: Metrics[];
}

function EpochChart({
  job,
  rows,
  name,
  isLogarithmic,
}: CurvesProps & { name: string; isLogarithmic: boolean }) {
  const span = SPANS.find((one) => one > rows.length) ?? job.epochs;
  return (
    <Chart
      title={metricTitle(name)}
      unit="epoch"
      until={isActive(job) ? Math.min(job.epochs, span) : undefined}
      format={(value) => formatMetric(name, value)}
      baseline={job.baseline?.metrics[keyOf(name, sourceOf(job.baseline.metrics))]}
      isLogarithmic={isLogarithmic && name.endsWith("loss")}
      lines={[
        ...epochLine(rows, name, { label: "training", color: "muted" }),
        ...epochLine(rows, `val_${name}`, { label: "validation", color: 0 }),
      ]}
    />
  );
}

/** Draws the loss by step. The server thins a long run to a few points a pixel; the band keeps every spike in view. */
function StepChart({ job, isLogarithmic }: { job: Job; isLogarithmic: boolean }) {
  const query = useQuery(stepsQuery(job.id, isActive(job)));
  return (
    <Loaded query={query} what="the steps">
      {({ total, step, loss, low, high }) =>
        total === 0 ? (
          isActive(job) && (
            <Center className="card chart-area">
              <Loader type="dots" role="status" aria-label="Waiting for the first steps" />
            </Center>
          )
        ) : (
          <Chart
            title={`Loss over ${counted(total, "step")}`}
            unit="step"
            format={formatNumber}
            isLogarithmic={isLogarithmic}
            lines={[{ label: "training", color: "muted", x: step, y: loss, range: [low, high] }]}
          />
        )
      }
    </Loaded>
  );
}

/** Draws the loss and the headline metric, for a narrow panel. */
export function MainCurves({ job, rows }: CurvesProps) {
  const [chosen, choose] = useLocalStorage({ key: "layersmith:loss-by", defaultValue: "epoch" });
  const { isLogarithmic, control } = useLogScale();
  const shared = { job, rows, isLogarithmic };
  const headline = metricNames(rows.slice(-1))[1];
  if (rows.length === 0) return <StepChart {...shared} />;
  return (
    <>
      {chosen === "step" ? <StepChart {...shared} /> : <EpochChart {...shared} name="loss" />}
      <Group justify="space-between" mt={-6}>
        <SegmentedControl
          aria-label="Show the loss"
          value={chosen}
          onChange={choose}
          data={["epoch", "step"].map((value) => ({ value, label: `By ${value}` }))}
        />
        {control}
      </Group>
      {headline && <EpochChart {...shared} name={headline} />}
    </>
  );
}

export function AllCurves({ job, rows }: CurvesProps) {
  const { isLogarithmic, control } = useLogScale();
  const shared = { job, rows, isLogarithmic };
  const charts = (names: string[]) => names.map((name) => <EpochChart key={name} {...shared} name={name} />);
  const names = metricNames(rows.slice(-1));
  const isScheduled = rows.some(({ lr }) => lr !== rows[0]?.lr);
  return (
    <>
      <div className="charts">
        {charts(names.slice(0, 2))}
        <StepChart {...shared} />
        {charts([...names.slice(2), ...(isScheduled ? ["lr"] : [])])}
      </div>
      {job.step > 0 && control}
    </>
  );
}
