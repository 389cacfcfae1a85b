/** Draws the ROC and precision-recall curves of one class, and where a threshold lies on them. */

import { Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import type { components } from "../api/schema";
import { Plot, type Point } from "../charts/Plot";
import { formatCount, formatNumber, formatShare } from "../shell/format";
import { Section } from "../shell/Page";
import { Loaded } from "../shell/states";
import { ClassSelect } from "./Confusion";
import { classesQuery, curvesQuery, type EvaluatedHead } from "./queries";
import { Readings, ThresholdSlider, useThreshold } from "./thresholds";
import { useView } from "./view";

const UNIT: Point = [0, 1];

/**
 * Returns the scores at a threshold. The curves have only the hundredths, so the model's own is read from its
 * class's counts.
 */
function readingOf(
  { correct, predicted, precision, recall }: components["schemas"]["ClassScores"],
  threshold: number,
  negatives: number,
) {
  const false_positives = predicted - correct;
  return {
    threshold,
    precision,
    recall,
    true_positives: correct,
    false_positives,
    false_positive_rate: false_positives / negatives,
  };
}

export function Curves(subject: EvaluatedHead) {
  const { head } = subject;
  const view = useView();
  const query = useQuery(curvesQuery(subject, { label: head.positive ?? view.label }));
  const classes = useQuery(classesQuery(subject, { threshold: view.threshold })).data?.items ?? [];
  // Of several classes the likeliest is always given, so there the slider only reads the curves.
  const decides = head.threshold !== null;
  const slider = useThreshold(head);
  const threshold = slider.value;
  const label = query.data?.label;
  const finder = !decides && (
    <ClassSelect label="Class of the curves" classes={classes.map((each) => each.label)} otherwise={label} />
  );
  return (
    <Section
      title={decides ? `Curves${label ? ` of ${label}` : ""}` : "Curves of one class against the rest"}
      actions={finder}
    >
      <Loaded query={query} what="the curves">
        {({ positives, negatives, auc, average_precision, points, steps }) => {
          const own = decides && slider.isOwn && classes.find((each) => each.label === label);
          const at = own ? readingOf(own, threshold, negatives) : steps[Math.round(100 * threshold)];
          if (auc === null || average_precision === null || !at) {
            return (
              <Text size="sm">{`${positives > 0 ? "Every" : "No"} row has ${label}, so there are no curves.`}</Text>
            );
          }
          const chance = positives / (positives + negatives);
          const isGiven = at.true_positives + at.false_positives > 0;
          // Precision holds over the recall that a threshold gains, which is how its average is taken.
          const stairs = points.flatMap(({ recall, precision }, index): Point[] => [
            [points[index - 1]?.recall ?? 0, precision],
            [recall, precision],
          ]);
          const readings = {
            Precision: isGiven ? formatShare(at.precision) : "–",
            Recall: formatShare(at.recall),
            Found: formatCount(at.true_positives),
            Missed: formatCount(positives - at.true_positives),
            "False alarms": formatCount(at.false_positives),
          };
          return (
            <>
              <div className="plots">
                <Plot
                  title="ROC"
                  note={`AUC ${formatNumber(auc)}`}
                  x={{ label: "False positive rate", range: UNIT }}
                  y={{ label: "Recall", range: UNIT }}
                  guide={[
                    [0, 0],
                    [1, 1],
                  ]}
                  line={[[0, 0], ...points.map((each): Point => [each.false_positive_rate, each.recall])]}
                  marker={[at.false_positive_rate, at.recall]}
                />
                <Plot
                  title="Precision-recall"
                  note={`average ${formatNumber(average_precision)}`}
                  x={{ label: "Recall", range: UNIT }}
                  y={{ label: "Precision", range: UNIT }}
                  guide={[
                    [0, chance],
                    [1, chance],
                  ]}
                  line={stairs}
                  marker={isGiven ? [at.recall, at.precision] : undefined}
                />
              </div>
              <ThresholdSlider {...slider} value={at.threshold} />
              <Readings subject={subject} readings={readings} />
            </>
          );
        }}
      </Loaded>
    </Section>
  );
}
