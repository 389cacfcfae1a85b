/** Asks what to predict, and proposes a network and a job for it. */

import { Anchor, Button, Group, List, Menu, MultiSelect, Stack, Text } from "@mantine/core";
import { IconArrowRight } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { suggestionQuery, templatesQuery } from "../api/queries";
import type { Dataset, SuggestionRequest } from "../api/types";
import { BLANK, useNewModel } from "../home/newModel";
import { Backbones } from "../pretrained/Backbones";
import { StartRecommended, TUNINGS, type Tuning, TuningField } from "../pretrained/Recommended";
import { type Backbone, startWithData } from "../pretrained/starting";
import { useAddressQuery } from "../shell/address";
import { CopyAsCode } from "../shell/CopyAsCode";
import { ActionButton } from "../shell/Form";
import { FaultScope, useFaults } from "../shell/faults";
import { counted, formatDuration } from "../shell/format";
import { Message, Warnings } from "../shell/Message";
import { Section } from "../shell/Page";
import { Refusals } from "../shell/refusals";
import { Failure, Waiting } from "../shell/states";
import { type Task, taskView } from "../tasks/registry";
import type { Setup } from "../training/setup";
import { listed } from "./columns";
import { columnNames } from "./describe";
import { EFFORTS, type Effort, EffortField } from "./EffortField";
import { COLUMN_PICKER, type TargetChoice, TargetFields, TimingFields } from "./TargetFields";

export function SuggestionPanel({
  dataset,
  choice,
  onChoose,
}: {
  dataset: Dataset;
  choice: TargetChoice;
  onChoose: (choice: TargetChoice) => void;
}) {
  const [address, change] = useAddressQuery();
  const series = address.getAll("series");
  const timing = {
    time: address.get("time") ?? undefined,
    horizon: Number(address.get("horizon")) || undefined,
    series: series.length > 1 ? series : series[0],
    season: Number(address.get("season")) || undefined,
    // An empty list is a choice too, and leaves no trace of its own in the address.
    known: address.has("knows") ? address.getAll("known") : undefined,
  };
  const { isTimed, hasNoTarget, continuesText } = taskView(choice.task);
  const hasTarget = !!choice.target || !!hasNoTarget;
  const candidates = columnNames(dataset).filter((name) => !listed(choice.target).includes(name));
  const exclude = address.getAll("exclude").filter((name) => candidates.includes(name));
  const effort = EFFORTS.find((each) => each === address.get("effort"));
  const tuning = TUNINGS.find((each) => each === address.get("tuning"));
  const { faults, report } = useFaults();
  const request = {
    dataset_id: dataset.id,
    ...choice,
    ...(isTimed && timing),
    ...(exclude.length > 0 && { exclude }),
    ...(effort && { effort }),
    ...(tuning && { tuning }),
  };
  const proposed = useQuery({ ...suggestionQuery(request), enabled: hasTarget });
  return (
    <Section title="What should a model predict?">
      <Refusals value={[proposed.error?.message]}>
        <TargetFields dataset={dataset} choice={choice} onChange={onChoose} />
        {isTimed && (
          <FaultScope value={report}>
            <TimingFields
              dataset={dataset}
              timing={{
                ...timing,
                known: timing.known ?? (proposed.data?.job as Setup | undefined)?.data?.known,
              }}
              targets={listed(choice.target)}
              usualHorizon={proposed.data && ((proposed.data.job as Setup).data?.horizon ?? 1)}
              noSeries="Automatic"
              onChange={(changed) => {
                const { horizon, season, ...columns } = { ...timing, ...changed };
                const knows = columns.known && "chosen";
                change({ ...columns, knows, horizon: horizon?.toString(), season: season?.toString() });
              }}
            />
          </FaultScope>
        )}
      </Refusals>
      {hasTarget && !continuesText && candidates.length > 1 && (
        <MultiSelect
          {...COLUMN_PICKER}
          label="Columns to leave out"
          placeholder={exclude.length > 0 ? undefined : "Only ids, constants and leaks"}
          data={candidates}
          value={exclude}
          onChange={(names) => change({ exclude: names })}
        />
      )}
      {faults[0] ? (
        <Text size="xs" c="dimmed">
          Check {faults[0].label}, and the proposal appears here.
        </Text>
      ) : hasTarget ? (
        <SuggestionCard
          dataset={dataset}
          request={request}
          onTask={(task) => onChoose({ ...choice, task })}
          onEffort={(effort) => change({ effort })}
          onTuning={(tuning) => change({ tuning })}
        />
      ) : (
        <Text size="xs" c="dimmed">
          Choose a column, and Layersmith proposes a network and the settings to train it with.
        </Text>
      )}
    </Section>
  );
}

function describeJob({ epochs = 0, batch_size, optimizer, folds }: Setup): string {
  const members = folds ? `${folds} folds, each ` : "";
  return `${members}${counted(epochs, "epoch")} of ${optimizer?.type}, in batches of ${batch_size}`;
}

interface SuggestionCardProps {
  dataset: Dataset;
  request: SuggestionRequest;
  onTask: (task: Task) => void;
  onEffort: (effort: Effort) => void;
  onTuning: (tuning?: Tuning) => void;
}

function SuggestionCard({ dataset, request, onTask, onEffort, onTuning }: SuggestionCardProps) {
  const { data: suggestion, error } = useQuery(suggestionQuery(request));
  const templates = useQuery(templatesQuery).data ?? [];
  const creation = useNewModel();
  const { effort = "good", tuning, ...data } = request;
  const name = [dataset.name, listed(request.target).join(", ")].filter(Boolean).join(": ").slice(0, 200);
  const others = (
    <Menu width={300}>
      <Menu.Target>
        <Button variant="default">Another network</Button>
      </Menu.Target>
      <Menu.Dropdown mah="min(420px, 60dvh)" style={{ overflowY: "auto" }}>
        {[...templates, BLANK].map(({ title, description, graph }) => (
          <Menu.Item
            key={title}
            onClick={() =>
              creation.mutate({
                name,
                graph,
                setup: { data: (suggestion?.job as Setup | undefined)?.data ?? data },
              })
            }
          >
            <Text size="sm" fw={500}>
              {title}
            </Text>
            <Text size="xs" c="dimmed">
              {description}
            </Text>
          </Menu.Item>
        ))}
      </Menu.Dropdown>
    </Menu>
  );
  if (error) {
    return (
      <Failure title="Nothing can be proposed for this" error={error}>
        {others}
      </Failure>
    );
  }
  if (!suggestion) {
    return (
      <Stack py="md">
        <Waiting label="Looking at the data" />
      </Stack>
    );
  }
  const { task, other_task, template, graph, job, seconds, reasons, warnings, recommended } = suggestion;
  const title = templates.find((one) => one.name === template)?.title ?? template;
  const startFrom = (backbone: Backbone) => startWithData(name, request, backbone);
  return (
    <Stack gap="xs" mt={4} pt="xs" style={{ borderTop: "1px solid var(--line)" }}>
      <Group gap={4} wrap="nowrap">
        <Text size="sm" fw={600} flex={1}>
          {recommended ? `Pretrained ${recommended.title}` : title}
        </Text>
        <CopyAsCode request={{ method: "POST", path: "/suggestions", body: request }} />
      </Group>
      <Text size="xs" mt={-10}>
        {recommended ? <Message text={recommended.reason} /> : describeJob(job)}
      </Text>
      <Text size="xs">
        {taskView(task).label}.{" "}
        {other_task && (
          <Anchor component="button" type="button" inherit onClick={() => onTask(other_task)}>
            Use {taskView(other_task).label?.toLowerCase()} instead
          </Anchor>
        )}
      </Text>
      <EffortField effort={effort} seconds={recommended?.seconds ?? seconds} onChange={onEffort} />
      {recommended && (
        <>
          <TuningField
            hasNewHead={!taskView(task).continuesText}
            asked={tuning}
            used={recommended.tuning}
            onChange={onTuning}
          />
          <StartRecommended recommended={recommended} onReady={startFrom} />
          {recommended.others.length > 0 && (
            <details>
              <Text component="summary" size="xs">
                Other pretrained networks
              </Text>
              <Stack gap={6} mt={6}>
                <Backbones only={recommended.others} onReady={startFrom} />
              </Stack>
            </details>
          )}
          <Stack gap={4} mt="xs">
            <h3 className="eyebrow">Or train from scratch</h3>
            <Text size="xs">
              {title}: {describeJob(job)}. About {formatDuration(seconds[effort] ?? 0)}.
            </Text>
          </Stack>
        </>
      )}
      <ActionButton
        size="sm"
        variant={recommended ? "default" : undefined}
        rightSection={<IconArrowRight size={14} />}
        loading={creation.isPending}
        onClick={() => creation.mutate({ name, graph, setup: job })}
      >
        Open in the editor
      </ActionButton>
      {others}
      <List size="xs" spacing={4} c="dimmed" pl={14} style={{ overflowWrap: "anywhere" }}>
        {reasons.map((reason) => (
          <li key={reason}>
            <Message text={reason} />
          </li>
        ))}
      </List>
      <Warnings texts={warnings} />
    </Stack>
  );
}
