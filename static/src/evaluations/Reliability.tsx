/** Draws how often predictions came true against the probability that they were given. */

import { Stack, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { Plot, type Point } from "../charts/Plot";
import { counted, formatShare } from "../shell/format";
import { Section } from "../shell/Page";
import { Loaded } from "../shell/states";
import { type EvaluatedHead, reliabilityQuery } from "./queries";
import { useView } from "./view";

const UNIT: Point = [0, 1];
const [MIN_RADIUS, MAX_RADIUS] = [2, 8];

/** `subject` says whose probabilities are drawn while no class is chosen. */
export function Reliability({ subject, ...evaluated }: EvaluatedHead & { subject: string }) {
  const view = useView();
  const query = useQuery(reliabilityQuery(evaluated, { label: evaluated.head.positive ?? view.label }));
  return (
    <Section title={`Probabilities of ${query.data?.label ?? subject}`}>
      <Loaded query={query} what="the reliability">
        {({ bins, expected_calibration_error: error }) => {
          const points = bins.map(({ probability, share }): Point => [probability, share]);
          const fullest = bins.reduce((most, each) => (each.count > most.count ? each : most));
          const radii = bins.map(({ count }) =>
            Math.max(MIN_RADIUS, MAX_RADIUS * Math.sqrt(count / fullest.count)),
          );
          return (
            <div className="plots">
              <Plot
                title="Reliability"
                note={`calibration error ${formatShare(error)}`}
                x={{ label: "Predicted probability", range: UNIT }}
                y={{ label: "Share that came true", range: UNIT }}
                guide={[
                  [0, 0],
                  [1, 1],
                ]}
                line={points}
                dots={points}
                radii={radii}
              />
              <Stack gap="xs" justify="center">
                <Text size="sm">
                  Of {counted(fullest.count, "prediction")} at about {formatShare(fullest.probability)},{" "}
                  {formatShare(fullest.share)} came true.
                </Text>
                <Text size="xs" c="dimmed">
                  Each dot is a group of predictions with like probabilities, sized by their number. On the
                  dashed line, probabilities mean what they say. Below it they are too high, and above it too
                  low. The calibration error is the mean distance from that line. Small groups stray by
                  chance.
                </Text>
              </Stack>
            </div>
          );
        }}
      </Loaded>
    </Section>
  );
}
