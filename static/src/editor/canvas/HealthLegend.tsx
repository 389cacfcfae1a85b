import { formatCount } from "../../shell/format";
import { VITALS } from "./vitals";

export function HealthLegend({ job, step }: { job?: number; step: number }) {
  return (
    <div className="chip health-legend figures">
      <b>
        {job === undefined ? "Step" : `Run ${job}, step`} {formatCount(step)}
      </b>
      {VITALS.map(({ key, sign, title }) => (
        <span key={key}>
          <i>{sign}</i> {title}
        </span>
      ))}
    </div>
  );
}
