import { Loader, UnstyledButton } from "@mantine/core";
import { IconAlertCircle, IconCircleCheck, IconDatabase } from "@tabler/icons-react";
import { Panel } from "@xyflow/react";
import { counted } from "../../shell/format";
import { type Check, toneOf, useCheck } from "../report";
import { useSession } from "../session";
import { useOpenInspector } from "./view";

function verdict({ report, error }: Check) {
  if (error) return { tone: "error", Icon: IconAlertCircle, text: "Could not check" };
  if (!report) return { tone: "hint", Icon: Loader, text: "Checking" };
  const faults = report.problems.filter((problem) => toneOf(problem) !== "hint");
  if (faults.length > 0) {
    const tone = faults.some((problem) => toneOf(problem) === "error") ? "error" : "warning";
    return { tone, Icon: IconAlertCircle, text: counted(faults.length, "problem") };
  }
  if (!report.valid) return { tone: "hint", Icon: IconDatabase, text: "Needs data" };
  return { tone: "hint", Icon: IconCircleCheck, text: counted(report.parameter_count, "parameter") };
}

/** The state of the whole model in a corner of the canvas. A click shows the details. */
export function Totals() {
  const session = useSession();
  const openInspector = useOpenInspector();
  const { tone, Icon, text } = verdict(useCheck());
  function showModel() {
    session.select([]);
    openInspector();
  }
  return (
    <Panel position="top-left">
      <UnstyledButton className="totals figures" data-tone={tone} onClick={showModel}>
        <Icon size={15} />
        {text}
      </UnstyledButton>
    </Panel>
  );
}
