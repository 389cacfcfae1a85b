import { Loader, UnstyledButton } from "@mantine/core";
import { IconAlertCircleFilled, IconAlertTriangle, IconCircleCheck, IconDatabase } from "@tabler/icons-react";
import type { Report } from "../../api/types";
import { frozenAmong } from "../../document/freezing";
import { isAdapter } from "../../document/lora";
import { counted, formatBytes, formatCompact } from "../../shell/format";
import { showOverview } from "../actions/moving";
import { type Measure, sizeOf } from "../findings";
import { type Check, toneOf, useCheck } from "../report";
import { useGraph, useSessionState } from "../session";
import { useWorkspace } from "../workspace";

function verdict({ report, error }: Check) {
  if (error) return { tone: "error", Icon: IconAlertCircleFilled, text: "Could not check" };
  if (!report) return { tone: "hint", Icon: Loader, text: "Checking" };
  const count = (tone: string) => report.problems.filter((problem) => toneOf(problem) === tone).length;
  const [errors, warnings] = [count("error"), count("warning")];
  const text = [errors && counted(errors, "error"), warnings && counted(warnings, "warning")]
    .filter(Boolean)
    .join(", ");
  if (errors > 0) return { tone: "error", Icon: IconAlertCircleFilled, text };
  if (warnings > 0) return { tone: "warning", Icon: IconAlertTriangle, text };
  if (!report.valid) return { tone: "hint", Icon: IconDatabase, text: "Needs data" };
  return { tone: "hint", Icon: IconCircleCheck, text: "" };
}

/** Shows the state of the whole model in a corner of the canvas. A click shows the details. */
export function Totals() {
  const workspace = useWorkspace();
  const check = useCheck();
  const { tone, Icon, text } = verdict(check);
  return (
    <div className="chip totals figures" data-tone={tone}>
      <UnstyledButton
        className="verdict"
        aria-label={text || "No problems"}
        onClick={() => showOverview(workspace)}
      >
        <Icon size={15} />
        {text}
      </UnstyledButton>
      {check.report?.valid && <Costs report={check.report} />}
    </div>
  );
}

function Costs({ report }: { report: Report }) {
  const workspace = useWorkspace();
  const shown = useSessionState((state) => state.measure);
  const frozen = frozenAmong(useGraph(), report.layers)
    .flatMap(({ parameters }) => parameters.filter((one) => one.trainable && !isAdapter(one)))
    .reduce((sum, one) => sum + sizeOf(one), 0);
  const trained = counted(report.parameter_count - frozen, "parameter");
  const totals: [Measure, text: string, hint: string][] = [
    [
      "parameters",
      frozen ? `${trained}, ${formatCompact(frozen)} frozen` : trained,
      "Those that are trained",
    ],
    ["multiplyAdds", `${formatCompact(report.multiply_adds)} multiply-adds`, "In one sample’s forward pass"],
    [
      "memory",
      `about ${formatBytes(report.training_bytes)} to train`,
      `With Adam and a batch of ${report.batch_size}, without the dataset`,
    ],
  ];
  return totals.map(([measure, text, hint]) => (
    <UnstyledButton
      key={measure}
      className="cost"
      title={`${hint}. Click to see where they go.`}
      aria-pressed={measure === shown}
      onClick={() => showOverview(workspace, measure)}
    >
      {text}
    </UnstyledButton>
  ));
}
