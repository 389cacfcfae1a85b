import { formatCount } from "../../shell/format";
import { HEALTH_FIGURES } from "./cardHealth";

export function HealthLegend({ job, step }: { job?: number; step: number }) {
  return (
    <div className="chip health-legend figures">
      <b>
        {job === undefined ? "Step" : `Run ${job}, step`} {formatCount(step)}
      </b>
      {HEALTH_FIGURES.map(({ key, sign, title }) => (
        <span key={key}>
          <i>{sign}</i> {title}
        </span>
      ))}
    </div>
  );
}
