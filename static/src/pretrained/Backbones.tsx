/** Offers pretrained networks, each of which is fetched when it is first chosen. */

import { Anchor, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { Starter } from "../home/starters";
import { formatBytes } from "../shell/format";
import { Loaded } from "../shell/states";
import { type Start, useFetching } from "./fetching";
import { type Backbone, backbonesQuery, factsOf } from "./starting";

/** Lists all the backbones, or `only` those with some names. */
export function Backbones({ only, onReady }: { only?: string[]; onReady: Start }) {
  return (
    <Loaded query={useQuery(backbonesQuery)} what="the pretrained networks">
      {(backbones) =>
        backbones
          .filter(({ name }) => only?.includes(name) ?? true)
          .map((one) => <Offer key={one.name} backbone={one} onReady={onReady} />)
      }
    </Loaded>
  );
}

function Offer({ backbone, onReady }: { backbone: Backbone; onReady: Start }) {
  const { title, status, download_bytes, checkpoint_id } = backbone;
  const { choose, isBusy, state } = useFetching(backbone, onReady);
  return (
    <>
      <Starter
        item={{ ...backbone, title: `Pretrained ${title}` }}
        aside={status !== "ready" && `${formatBytes(download_bytes)} download`}
        isBusy={isBusy}
        onClick={choose}
      >
        <Text span inherit display="block">
          {factsOf(backbone)}
        </Text>
      </Starter>
      {state}
      {checkpoint_id !== null && (
        <Anchor href={`#/checkpoints/${checkpoint_id}`} size="xs" px={4}>
          Try {title} as it comes
        </Anchor>
      )}
    </>
  );
}
