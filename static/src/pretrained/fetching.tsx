/** Fetches a backbone when it is chosen, and shows how that goes. */

import { Anchor, Button, Group, Progress, Text } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import { useEffect, useState } from "react";
import { api, reply } from "../api/client";
import { refresh } from "../api/queries";
import { bringIntoView } from "../home/starters";
import { notifyFailure } from "../shell/dialogs";
import { Failure } from "../shell/states";
import type { Backbone } from "./starting";

export type Start = (backbone: Backbone) => Promise<void>;

/**
 * Returns the action that chooses a backbone, and its progress or failure to show. `onReady` is called only
 * while the caller is in view, so that a long download moves nobody elsewhere.
 */
export function useFetching(backbone: Backbone, onReady: Start) {
  const { name, title, status, progress, error } = backbone;
  const [isWanted, setWanted] = useState(false);
  const asking = useMutation({
    async mutationFn(action: "fetch" | "cancel") {
      await reply(api.POST(`/api/backbones/{name}/${action}`, { params: { path: { name } } }));
      await refresh("checkpoints");
      setWanted(action === "fetch");
    },
    onError: notifyFailure(`${title} could not be fetched`),
  });
  const { mutate: open, isPending: isOpening } = useMutation({
    mutationFn: onReady,
    onError: notifyFailure(`${title} could not be opened`),
  });
  useEffect(() => {
    if (status !== "ready") return;
    void refresh("models");
    if (!isWanted) return;
    setWanted(false);
    open(backbone);
  }, [status, isWanted, backbone, open]);
  const isFetching = status === "fetching";
  const state = (
    <>
      {isFetching && (
        <Group gap="xs" wrap="nowrap" px={4}>
          <Progress aria-label={`Fetching ${title}`} size="sm" flex={1} value={100 * progress} />
          <Text size="xs" c="dimmed" className="figures">
            {Math.floor(100 * progress)}%
          </Text>
          <Anchor component="button" type="button" size="xs" onClick={() => asking.mutate("cancel")}>
            Cancel
          </Anchor>
        </Group>
      )}
      {error && (
        <div ref={isWanted ? bringIntoView : undefined}>
          <Failure title={`${title} could not be fetched`} error={error}>
            <Button variant="default" onClick={() => asking.mutate("cancel")}>
              Dismiss
            </Button>
          </Failure>
        </div>
      )}
    </>
  );
  const isBusy = asking.isPending || isOpening || (isFetching && isWanted);
  return { choose: () => asking.mutate("fetch"), isBusy, state };
}
