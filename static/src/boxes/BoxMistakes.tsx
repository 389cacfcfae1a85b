/** Counts the found, missed and false boxes of an evaluation, at a threshold that a slider sets. */

import { Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { type ClassScores, classesQuery, type EvaluatedHead } from "../evaluations/queries";
import { Readings, ThresholdSlider, useThreshold } from "../evaluations/thresholds";
import { useView } from "../evaluations/view";
import { formatCount, formatShare } from "../shell/format";
import { Section } from "../shell/Page";
import { Loaded } from "../shell/states";
import { BoxLegend } from "./BoxedImage";
import { OUTCOMES } from "./drawing";

function readingsOf(classes: ClassScores[]): Record<string, string> {
  const total = (key: "correct" | "actual" | "predicted") =>
    classes.reduce((sum, each) => sum + each[key], 0);
  const [found, actual, predicted] = [total("correct"), total("actual"), total("predicted")];
  return {
    Precision: predicted > 0 ? formatShare(found / predicted) : "–",
    Recall: actual > 0 ? formatShare(found / actual) : "–",
    Found: formatCount(found),
    Missed: formatCount(actual - found),
    False: formatCount(predicted - found),
  };
}

export function BoxMistakes(subject: EvaluatedHead) {
  const query = useQuery(classesQuery(subject, { threshold: useView().threshold }));
  const slider = useThreshold(subject.head);
  return (
    <Section title="Missed and false boxes">
      <Loaded query={query} what="the counts">
        {({ items }) => (
          <>
            <ThresholdSlider {...slider} />
            <Readings subject={subject} readings={readingsOf(items)} />
            <BoxLegend label="Colours of the boxes" items={Object.values(OUTCOMES)} />
            <Text size="xs" c="dimmed">
              An object is found by a box of its class that overlaps it with an IoU of 0.5 or more. A false
              box may be an object that nobody labelled. The mAP scores count boxes at every threshold.
            </Text>
          </>
        )}
      </Loaded>
    </Section>
  );
}
