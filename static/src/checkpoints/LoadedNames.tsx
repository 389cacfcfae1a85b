/** Shows how the names in an uploaded file met the model's. */

import { Stack, Text } from "@mantine/core";
import type { Checkpoint } from "../api/types";
import { formatCount } from "../shell/format";

type InitReport = NonNullable<Checkpoint["init_report"]>;

const GROUPS: [keyof InitReport, string][] = [
  ["loaded", "loaded"],
  ["missing", "missing from the file, and started afresh"],
  ["misshapen", "misshapen, and started afresh"],
  ["unused", "unused by the model"],
];

export function LoadedNames({ report }: { report: InitReport }) {
  const isWhole = report.missing.length + report.misshapen.length === 0;
  return (
    <Stack
      component="section"
      aria-label="Tensors of the uploaded file"
      className="problem"
      data-tone={isWhole ? "hint" : "warning"}
      flex="none"
      gap={2}
    >
      {GROUPS.filter(([key]) => report[key].length > 0).map(([key, words]) => (
        <details key={key}>
          <summary>{`${formatCount(report[key].length)} ${words}`}</summary>
          <Text size="xs" ff="monospace" pl="sm">
            {report[key].join(", ")}
          </Text>
        </details>
      ))}
    </Stack>
  );
}
