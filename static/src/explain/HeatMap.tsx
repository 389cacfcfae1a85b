import "./explain.css";

import { Stack, Text } from "@mantine/core";
import { useCallback } from "react";
import type { Explained } from "../api/types";
import { imageAddress } from "../checkpoints/rows";
import { DataImage } from "../data/DataImage";
import { formatShape } from "../shell/format";
import { Message } from "../shell/Message";
import { paintHeat } from "./painting";

const SIDE = 224;

export function HeatMap({ map, label }: { map: Explained["pictures"][number]; label: string }) {
  const { column, layer, heat } = map;
  const src = imageAddress({ base64: map.picture });
  const paint = useCallback(
    (canvas: HTMLCanvasElement | null) => void (canvas && paintHeat(canvas, heat)),
    [heat],
  );
  const size = formatShape([heat.length, heat[0]?.length ?? 0]);
  const caption = heat.flat().some(Boolean)
    ? `Yellow is where \`${layer}\` (${size}) finds most that speaks for \`${label}\`.`
    : `No place in \`${layer}\` speaks for \`${label}\`. Another layer may show more.`;
  return (
    <Stack gap={6}>
      <div className="heat-map">
        <DataImage className="" alt={`${column}, as the model saw it`} src={src} />
        <div role="img" aria-label={`Grad-CAM of ${column} at ${layer}`}>
          <DataImage className="" alt="" src={src} />
          <canvas ref={paint} width={SIDE} height={SIDE} />
        </div>
      </div>
      <Text size="xs" c="dimmed">
        <Message text={caption} />
      </Text>
    </Stack>
  );
}
