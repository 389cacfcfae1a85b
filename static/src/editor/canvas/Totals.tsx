import { Loader, UnstyledButton } from "@mantine/core";
import { IconAlertCircleFilled, IconAlertTriangle, IconCircleCheck, IconDatabase } from "@tabler/icons-react";
import { Panel } from "@xyflow/react";
import type { Report } from "../../api/types";
import { counted, formatBytes, formatCompact } from "../../shell/format";
import { type Check, toneOf, useCheck } from "../report";
import { useSession } from "../session";
import { useOpenInspector } from "./view";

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

function Costs({ report }: { report: Report }) {
  return (
    <>
      <span>{counted(report.parameter_count, "parameter")}</span>
      <span className="cost" title="In one sample’s forward pass">
        {formatCompact(report.multiply_adds)} multiply-adds
      </span>
      <span
        className="cost"
        title={`An estimate for Adam and a batch of ${report.batch_size}, without the dataset`}
      >
        about {formatBytes(report.training_bytes)} to train
      </span>
    </>
  );
}

/** The state of the whole model in a corner of the canvas. A click shows the details. */
export function Totals() {
  const session = useSession();
  const openInspector = useOpenInspector();
  const check = useCheck();
  const { tone, Icon, text } = verdict(check);
  function showModel() {
    session.select([]);
    openInspector();
  }
  return (
    <Panel position="top-left">
      <UnstyledButton className="totals figures" data-tone={tone} onClick={showModel}>
        <Icon size={15} />
        {text && <span className="verdict">{text}</span>}
        {check.report?.valid && <Costs report={check.report} />}
      </UnstyledButton>
    </Panel>
  );
}
