import { Button, Stack, Text } from "@mantine/core";
import { Link } from "wouter";
import { isStandIn } from "../../document/graph";
import { counted } from "../../shell/format";
import { Empty, Failure } from "../../shell/states";
import { jobData, useSetup } from "../../training/setup";
import { argSchemas } from "../catalogue";
import { Problems } from "../Problems";
import { useCheck } from "../report";
import { useGraph, useSession } from "../session";
import { ValueField } from "./ValueField";

export function ModelSummary() {
  const graph = useGraph();
  const { report, error, retry } = useCheck();
  if (graph.layers.length === 0) {
    return <Empty title="No layers yet">Add one from the palette, and its settings appear here.</Empty>;
  }
  return (
    <Stack gap="md">
      <div>
        <Text fw={600} className="figures">
          {counted(graph.layers.length, "layer")}
          {report?.valid && `, ${counted(report.parameter_count, "parameter")}`}
        </Text>
        <Text size="xs" c="dimmed">
          Select a layer to edit it. Shapes are those of one sample.
        </Text>
      </div>
      {error && (
        <Failure title="The model could not be checked" error={error}>
          <Button variant="default" onClick={retry}>
            Try again
          </Button>
        </Failure>
      )}
      <Problems problems={report?.problems ?? []} locate />
      <Args />
      {report?.valid && (
        <Button component={Link} href="/train" variant="light">
          Set up training
        </Button>
      )}
    </Stack>
  );
}

function Args() {
  const session = useSession();
  const graph = useGraph();
  const hasData = jobData(useSetup()[0]) !== undefined;
  const schemas = argSchemas(graph).filter(([key]) => !(hasData && isStandIn(graph, key)));
  if (schemas.length === 0) return null;
  return (
    <Stack gap="xs">
      <h2 className="eyebrow">Arguments</h2>
      {schemas.map(([key, schema]) => (
        <ValueField
          key={key}
          name={key}
          schema={{
            ...schema,
            description: isStandIn(graph, key)
              ? "Stands in until data is chosen."
              : `Every setting that reads $${key} follows this.`,
          }}
          value={schema.default}
          onChange={(value) => value !== undefined && session.edit({ kind: "setArg", key, value }, `$${key}`)}
        />
      ))}
    </Stack>
  );
}
