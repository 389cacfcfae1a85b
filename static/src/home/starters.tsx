import "./home.css";

import { Loader, Progress, Text, UnstyledButton } from "@mantine/core";
import { IconArrowRight } from "@tabler/icons-react";
import { useMutation, useQuery } from "@tanstack/react-query";
import { Fragment, type ReactNode, useState } from "react";
import { samplesQuery } from "../api/queries";
import type { Dataset, Sample } from "../api/types";
import { addSample } from "../data/importing";
import { notifyFailure } from "../shell/dialogs";
import { firstClick } from "../shell/Form";
import { formatBytes } from "../shell/format";
import { Failure, Loaded } from "../shell/states";

/** Scrolls to an element. The samples that need a download are the last, so advice on one would be out of view. */
export function bringIntoView(element: HTMLElement | null): void {
  element?.scrollIntoView({ block: "nearest" });
}

/**
 * Offers the sample datasets. `onAdded` is called only if they are still in view, so that a long download
 * moves nobody elsewhere.
 */
export function Samples({ onAdded }: { onAdded: (dataset: Dataset, sample: Sample) => unknown }) {
  const query = useQuery(samplesQuery);
  const [done, setDone] = useState(0);
  const adding = useMutation({ mutationFn: (sample: Sample) => addSample(sample, setDone) });
  const opening = useMutation({
    mutationFn: async (added: [Dataset, Sample]) => onAdded(...added),
    onError: notifyFailure("The sample could not be opened"),
  });
  const busy = adding.isPending || opening.isPending ? adding.variables : undefined;
  const add = (sample: Sample) =>
    adding.mutate(sample, { onSuccess: (dataset) => opening.mutate([dataset, sample]) });
  return (
    <Loaded query={query} what="the samples">
      {(samples) =>
        samples.map((sample) => (
          <Fragment key={sample.name}>
            <Starter
              item={sample}
              aside={sample.download_bytes !== null && `${formatBytes(sample.download_bytes)} download`}
              isBusy={busy === sample}
              onClick={() => add(sample)}
            >
              {busy === sample && done > 0 && (
                <Progress
                  aria-label={`Fetching ${sample.title}`}
                  component="span"
                  display="block"
                  size="xs"
                  mt={6}
                  value={100 * done}
                />
              )}
            </Starter>
            {adding.error && adding.variables === sample && (
              <div ref={bringIntoView}>
                <Failure title={`${sample.title} could not be fetched`} error={adding.error} />
              </div>
            )}
          </Fragment>
        ))
      }
    </Loaded>
  );
}

interface StarterProps {
  item: { title: string; description: string };
  aside?: string | false;
  drawing?: ReactNode;
  isBusy: boolean;
  onClick: () => void;
  children?: ReactNode;
}

export function Starter({ item, aside, drawing, isBusy, onClick, children }: StarterProps) {
  return (
    <UnstyledButton className="card starter" disabled={isBusy} onClick={firstClick(onClick)}>
      {drawing}
      <Text span size="sm" fw={600}>
        {item.title}{" "}
        <Text span size="xs" c="dimmed" ml={4} display="inline-block">
          {aside}
        </Text>
      </Text>
      {isBusy ? <Loader size={16} /> : <IconArrowRight size={16} />}
      <Text span size="xs" c="dimmed" className="whole-row">
        {item.description}
        {children}
      </Text>
    </UnstyledButton>
  );
}
