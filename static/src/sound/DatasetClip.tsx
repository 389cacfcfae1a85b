/** Shows and plays the clips of a dataset. */

import { Group } from "@mantine/core";
import type { ReactNode } from "react";
import { api, reply } from "../api/client";
import { thumbnailAddress } from "../data/DataImage";
import { isRecord } from "../document/graph";
import { PlayButton, Player } from "./Player";
import { formatSeconds } from "./times";

/** The server draws no more of a clip. */
const MAX_DRAWN_SECONDS = 60;

interface Clip {
  row: number;
  seconds: number;
}

export function isClip(cell: unknown): cell is Clip {
  return isRecord(cell) && typeof cell.seconds === "number";
}

interface ClipProps {
  datasetId: number;
  column: string;
  clip: Clip;
}

function playing({ datasetId, column, clip: { row } }: ClipProps) {
  const params = { path: { dataset_id: datasetId, row }, query: { column } };
  return {
    name: `${column} of row ${row + 1}`,
    load: () => reply(api.GET("/api/datasets/{dataset_id}/sounds/{row}", { params, parseAs: "blob" })),
  };
}

function pictureOf({ datasetId, column, clip }: ClipProps, size: number): string {
  return thumbnailAddress(datasetId, column, clip.row, size);
}

export function ClipCell(props: ClipProps) {
  const picture = pictureOf(props, 192);
  return (
    <Group gap={6} wrap="nowrap" className="clip-cell">
      <PlayButton key={picture} {...playing(props)} />
      <img className="thumbnail" alt="" src={picture} />
      {formatSeconds(props.clip.seconds)}
    </Group>
  );
}

/** Shows a button that plays a clip, over its spectrogram or over the `children`. */
export function ClipTile({ children, ...props }: ClipProps & { children?: ReactNode }) {
  const [picture, played] = [pictureOf(props, 192), playing(props)];
  return (
    <div className="clip">
      {children ?? (
        <img className="row-image stretched" alt={`Spectrogram of ${played.name}`} src={picture} />
      )}
      <PlayButton key={picture} {...played} />
    </div>
  );
}

export function ClipPlayer(props: ClipProps) {
  const [picture, { seconds }] = [pictureOf(props, 1024), props.clip];
  const drawnSeconds = Math.min(seconds, MAX_DRAWN_SECONDS);
  return <Player key={picture} {...playing(props)} {...{ picture, seconds, drawnSeconds }} />;
}
