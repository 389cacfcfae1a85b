import { Affix, Button, Group, Paper, Stack, Text } from "@mantine/core";
import { useMutation, useQuery } from "@tanstack/react-query";
import { fetchModel } from "../../api/queries";
import type { Graph } from "../../document/graph";
import { createModel } from "../../home/newModel";
import { confirm, notifyFailure } from "../../shell/dialogs";
import { ActionButton } from "../../shell/Form";
import { formatTime } from "../../shell/format";
import { closeSession, storageKey } from "../session";
import { type FoundDraft, findDrafts, removeDraft } from "./drafts";
import { hasStatus } from "./requests";

async function findStranded(): Promise<FoundDraft[]> {
  const drafts = findDrafts();
  const areStranded = await Promise.all(
    drafts.map(({ key, modelId }) =>
      fetchModel(modelId).then(
        (model) => !key.startsWith(storageKey(model, "draft")),
        (error) => hasStatus(error, 404),
      ),
    ),
  );
  return drafts.filter((_, index) => areStranded[index]);
}

/** Offers the edits that this browser holds for models that were deleted. */
export function StrandedDrafts() {
  const { data: drafts = [], refetch } = useQuery({
    queryKey: ["models", "stranded drafts"],
    queryFn: findStranded,
    gcTime: 0,
  });
  function drop(draft: FoundDraft) {
    closeSession(draft.key);
    removeDraft(draft);
    void refetch();
  }
  const discard = (draft: FoundDraft) =>
    confirm({
      title: `Discard the edits to “${draft.name}”?`,
      consequence: "They are kept nowhere else.",
      verb: "Discard",
      act: () => drop(draft),
    });
  if (drafts.length === 0) return null;
  return (
    <Affix position={{ bottom: 16, right: 16 }} zIndex={100}>
      <Stack component="section" aria-label="Unsaved edits" gap="xs" w={360} mah="70dvh" className="scrolls">
        {drafts.map((draft) => (
          <Paper key={draft.key} withBorder p="sm" role="alert" bd="1px solid var(--accent)">
            <Text size="sm" style={{ overflowWrap: "anywhere" }}>
              “{draft.name}” was deleted, but this browser has edits to it that were never saved
              {draft.keptAt && ` (${formatTime(new Date(draft.keptAt).toISOString())})`}.
            </Text>
            <Group gap="xs" mt="xs" justify="flex-end">
              <Button variant="default" onClick={() => discard(draft)}>
                Discard
              </Button>
              <SaveAsNew name={draft.name} graph={draft.graph} onSaved={() => drop(draft)} />
            </Group>
          </Paper>
        ))}
      </Stack>
    </Affix>
  );
}

export function SaveAsNew({ name, graph, onSaved }: { name: string; graph: Graph; onSaved: () => void }) {
  const creation = useMutation({
    mutationFn: () => createModel({ name, graph }),
    onSuccess: onSaved,
    onError: notifyFailure("The model could not be made"),
  });
  return (
    <ActionButton loading={creation.isPending} onClick={() => creation.mutate()}>
      Save as a new model
    </ActionButton>
  );
}
