/** Offers pretrained networks, each of which is fetched when it is first chosen. */

import { Anchor, Button, Group, Progress, Text } from "@mantine/core";
import { useMutation, useQuery } from "@tanstack/react-query";
import { useEffect, useState } from "react";
import { api, reply } from "../api/client";
import { refresh } from "../api/queries";
import { bringIntoView, Starter } from "../home/starters";
import { notifyFailure } from "../shell/dialogs";
import { formatBytes } from "../shell/format";
import { Failure, Loaded } from "../shell/states";
import { type Backbone, backbonesQuery } from "./starting";

type Start = (backbone: Backbone) => Promise<void>;

/**
 * Lists the backbones. `onReady` is called only while they are in view, so that a long download moves nobody
 * elsewhere.
 */
export function Backbones({ onReady }: { onReady: Start }) {
  return (
    <Loaded query={useQuery(backbonesQuery)} what="the pretrained networks">
      {(backbones) => backbones.map((one) => <Offer key={one.name} backbone={one} onReady={onReady} />)}
    </Loaded>
  );
}

function Offer({ backbone, onReady }: { backbone: Backbone; onReady: Start }) {
  const { name, title, status, progress, error, download_bytes, checkpoint_id } = backbone;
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
  return (
    <>
      <Starter
        item={{ ...backbone, title: `Pretrained ${title}` }}
        aside={status !== "ready" && `${formatBytes(download_bytes)} download`}
        isBusy={asking.isPending || isOpening || (isFetching && isWanted)}
        onClick={() => asking.mutate("fetch")}
      />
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
      {checkpoint_id !== null && (
        <Anchor href={`#/checkpoints/${checkpoint_id}`} size="xs" px={4}>
          Try {title} as it comes
        </Anchor>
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
}
