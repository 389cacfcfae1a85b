import { Group, Progress, Table, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { timingQuery } from "../api/queries";
import { isActive, type Job, type Reply } from "../api/types";
import { counted, formatNumber, formatShare } from "../shell/format";
import { Section } from "../shell/Page";
import { Empty, Loaded } from "../shell/states";

type Timing = Reply<"/api/jobs/{job_id}/timing">;

const PHASES = [
  { key: "forward", title: "Forward", colour: "indigo.4" },
  { key: "backward", title: "Backward", colour: "indigo.7" },
  { key: "update", title: "Update", colour: "gray.5" },
] as const;

/** Shows where a training step's time goes. */
export function LayerTimes({ job }: { job: Job }) {
  return (
    <Loaded query={useQuery(timingQuery(job.id, isActive(job)))} what="the times">
      {({ seconds, steps, layers }) =>
        seconds === null ? (
          <div className="card">
            <Empty title={isActive(job) ? "No step is timed yet" : "No step was timed"}>
              {job.backend === "cpu"
                ? "Each layer is timed from the second step on."
                : "Layers are timed only where a run trains with compiled kernels on the processor."}
            </Empty>
          </div>
        ) : (
          <Section title={`A step takes ${formatNumber(seconds * 1e3, 3)} ms`}>
            <Times layers={layers} seconds={seconds} />
            <Text size="xs" c="dimmed">
              The mean of {counted(steps, "step")}. Work that is fused with a neighbour’s counts for one of
              them, so activations and updates often have no time of their own.
            </Text>
          </Section>
        )
      }
    </Loaded>
  );
}

function Times({ layers, seconds }: { layers: Timing["layers"]; seconds: number }) {
  // As many as give the whole step four digits.
  const decimals = Math.max(0, -Math.floor(Math.log10(seconds)));
  const largest = Math.max(...layers.map(({ share }) => share));
  return (
    <Table className="figures" fz="xs" verticalSpacing={3} aria-label="Time by layer">
      <Table.Thead>
        <Table.Tr>
          <Table.Th pl={0}>Layer</Table.Th>
          {PHASES.map(({ key, title, colour }) => (
            <Table.Th key={key}>
              <Group gap={6} justify="flex-end" wrap="nowrap">
                <Text component="span" bg={colour} w={8} h={8} bdrs={2} />
                {title}, ms
              </Group>
            </Table.Th>
          ))}
          <Table.Th ta="right">Share</Table.Th>
          <Table.Td w="40%" />
        </Table.Tr>
      </Table.Thead>
      <Table.Tbody>
        {layers.map((layer) => {
          const own = layer.forward + layer.backward + layer.update;
          return (
            <Table.Tr key={layer.path}>
              <Table.Td pl={0} fw={500}>
                {layer.path}
              </Table.Td>
              {PHASES.map(({ key }) => (
                <Table.Td key={key} ta="right">
                  {layer[key] > 0 && (layer[key] * 1e3).toFixed(decimals)}
                </Table.Td>
              ))}
              <Table.Td ta="right" fw={600}>
                {formatShare(layer.share)}
              </Table.Td>
              <Table.Td pr={0}>
                <Progress.Root aria-hidden radius={2} w={`${(100 * layer.share) / largest}%`}>
                  {PHASES.map(({ key, colour }) => (
                    <Progress.Section key={key} color={colour} value={own && (100 * layer[key]) / own} />
                  ))}
                </Progress.Root>
              </Table.Td>
            </Table.Tr>
          );
        })}
      </Table.Tbody>
    </Table>
  );
}
