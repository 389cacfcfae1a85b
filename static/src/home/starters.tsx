import { Loader, Text, UnstyledButton } from "@mantine/core";
import { IconArrowRight } from "@tabler/icons-react";
import { useMutation, useQuery } from "@tanstack/react-query";
import { queryClient, samplesQuery, templatesQuery } from "../api/queries";
import type { Sample } from "../api/types";
import { addSample } from "../data/samples";
import { notifyFailure } from "../shell/dialogs";
import { Loaded } from "../shell/states";
import { BLANK, createModel, useNewModel } from "./newModel";

async function startSample(sample: Sample): Promise<void> {
  const [dataset, templates] = await Promise.all([addSample(sample), queryClient.fetchQuery(templatesQuery)]);
  const { graph } = templates.find(({ name }) => name === sample.template) ?? BLANK;
  await createModel({ name: sample.title, graph, data: { dataset, target: sample.target } });
}

export function Samples() {
  const query = useQuery(samplesQuery);
  const start = useMutation({
    mutationFn: startSample,
    onError: notifyFailure("The sample could not be opened"),
  });
  return (
    <Loaded query={query} what="the samples">
      {(samples) =>
        samples.map((sample) => (
          <Starter
            key={sample.name}
            item={sample}
            isBusy={start.isPending && start.variables === sample}
            onClick={() => start.mutate(sample)}
          />
        ))
      }
    </Loaded>
  );
}

export function Templates() {
  const query = useQuery(templatesQuery);
  const start = useNewModel();
  return (
    <Loaded query={query} what="the templates">
      {(templates) =>
        templates.map((template) => (
          <Starter
            key={template.name}
            item={template}
            isBusy={start.isPending && start.variables.graph === template.graph}
            onClick={() => start.mutate({ name: template.title, graph: template.graph })}
          />
        ))
      }
    </Loaded>
  );
}

interface StarterProps {
  item: { title: string; description: string };
  isBusy: boolean;
  onClick: () => void;
}

function Starter({ item, isBusy, onClick }: StarterProps) {
  return (
    <UnstyledButton className="card starter" disabled={isBusy} onClick={onClick}>
      <Text span size="sm" fw={600}>
        {item.title}
      </Text>
      {isBusy ? <Loader size={16} /> : <IconArrowRight size={16} />}
      <Text span size="xs" c="dimmed">
        {item.description}
      </Text>
    </UnstyledButton>
  );
}
