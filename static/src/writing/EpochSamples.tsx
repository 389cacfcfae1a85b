/** Shows what a run wrote after each epoch, the latest at first. */

import "./writing.css";

import { Slider, Text } from "@mantine/core";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { api, reply } from "../api/client";
import type { Job } from "../api/types";
import { Section } from "../shell/Page";
import { Failure } from "../shell/states";

export function EpochSamples({ job }: { job: Job }) {
  const [chosen, setChosen] = useState<number>();
  const epoch = Math.min(chosen ?? job.epoch, job.epoch);
  const { data, error } = useQuery({
    queryKey: ["samples", job.id, job.created_at, epoch],
    queryFn: () =>
      reply(
        api.GET("/api/jobs/{job_id}/samples", { params: { path: { job_id: job.id }, query: { epoch } } }),
      ),
    enabled: epoch > 0,
    placeholderData: keepPreviousData,
  });
  const sample = data?.items[0];
  return (
    <Section title={sample ? `Written after epoch ${sample.epoch}` : "Written after each epoch"}>
      {error && <Failure title="The sample cannot be shown" error={error} />}
      {job.epoch > 1 && (
        <Slider
          thumbLabel="Epoch of the sample"
          size="sm"
          label={null}
          min={1}
          max={job.epoch}
          value={epoch}
          onChange={(value) => setChosen(value === job.epoch ? undefined : value)}
        />
      )}
      {sample ? (
        <div className="written" dir="auto">
          {sample.text}
        </div>
      ) : (
        <Text size="xs" c="dimmed">
          A sample appears here when the first epoch ends.
        </Text>
      )}
    </Section>
  );
}
