/** Draws the canvas as an image that stands on its own, in the page's present colours. */

import { flushSync } from "react-dom";
import { createRoot } from "react-dom/client";
import { boundsOf, NODE } from "../../document/layout";
import { type Drawing, dotX, type LayerNode, nodesOf } from "./cards";
import { edgesOf, pathOf } from "./links";
import { canvasElement } from "./view";

const MARGIN = 32;
const INSET = 12;
/** Limits the image, as browsers refuse a larger canvas. */
const MAX_IMAGE = { side: 32_000, pixels: 100e6 };

function coloursOfPage() {
  const style = getComputedStyle(canvasElement());
  const read = (name: string) => style.getPropertyValue(`--${name}`);
  return {
    page: read("mantine-color-body"),
    card: read("raised"),
    wire: read("wire"),
    text: read("mantine-color-text"),
    dimmed: read("mantine-color-dimmed"),
    accent: read("accent"),
  };
}

/**
 * Cuts text to `maximum` Latin letters. Those of East Asia take the room of two, and XML cannot hold control
 * characters.
 */
function clipped(text: string, maximum: number): string {
  const letters = [...text.replace(/[\p{Cc}\p{Cs}]/gu, " ")];
  let width = 0;
  const over = letters.findIndex((letter) => {
    width += letter >= "\u2e80" ? 2 : 1;
    return width > maximum;
  });
  return over < 0 ? letters.join("") : `${letters.slice(0, over - 1).join("")}…`;
}

function Box({
  node: { id, position, data },
  colours,
}: {
  node: LayerNode;
  colours: ReturnType<typeof coloursOfPage>;
}) {
  const state = data.loraRank ? `LoRA ${data.loraRank}` : data.frozenState;
  const cost = data.owner && data.owner !== id ? clipped(`shares ${data.owner}`, 18) : (state ?? data.cost);
  return (
    <g transform={`translate(${position.x} ${position.y})`}>
      <rect {...NODE} rx={8} fill={colours.card} stroke={data.owner ? colours.accent : colours.wire} />
      <text x={INSET} y={19} fontSize={13} fontWeight={600} fill={colours.text}>
        {clipped(id, 29 - Math.ceil(cost.length * 0.8))}
      </text>
      <text x={NODE.width - INSET} y={19} textAnchor="end" fill={colours.dimmed}>
        {cost}
      </text>
      <text x={INSET} y={34} fill={colours.dimmed}>
        {clipped(`${data.type}${data.repeat ? ` ×${data.repeat} ` : ""}${data.settings}`, 38)}
      </text>
      {data.outputs.map(({ name, shape }, index, { length }) => (
        <text
          key={name}
          x={dotX(index, length) + 8}
          y={NODE.height + 18}
          fill={colours.accent}
          stroke={colours.page}
          strokeWidth={4}
          paintOrder="stroke"
        >
          {shape}
        </text>
      ))}
    </g>
  );
}

export function drawSvg(drawing: Drawing): string {
  const [nodes, colours, cards] = [nodesOf(drawing), coloursOfPage(), boundsOf(drawing.body.layers)];
  const edges = edgesOf(drawing.body, nodes);
  const xs = [cards.x, cards.x + cards.width, ...edges.flatMap(({ data }) => data.lane ?? [])];
  const [x, y] = [Math.min(...xs) - MARGIN, cards.y - MARGIN];
  const size = { width: Math.max(...xs) + MARGIN - x, height: cards.height + 2 * MARGIN };
  const holder = document.createElement("div");
  const root = createRoot(holder);
  flushSync(() =>
    root.render(
      <svg
        {...size}
        viewBox={`${x} ${y} ${size.width} ${size.height}`}
        fontFamily="Inter, system-ui, sans-serif"
        fontSize={11}
      >
        <title>The layers of a model</title>
        <rect x={x} y={y} {...size} fill={colours.page} />
        {edges.map(({ id, data }) => (
          <path key={id} d={pathOf(data)[0]} fill="none" stroke={colours.wire} strokeWidth={1.5} />
        ))}
        {nodes.map((node) => (
          <Box key={node.id} node={node} colours={colours} />
        ))}
      </svg>,
    ),
  );
  const text = new XMLSerializer().serializeToString(holder.firstChild as Node);
  root.unmount();
  return text;
}

export async function toPng(svg: string): Promise<Blob> {
  const image = new Image();
  image.src = `data:image/svg+xml,${encodeURIComponent(svg)}`;
  await image.decode();
  const { width, height } = image;
  const scale = Math.min(
    2,
    MAX_IMAGE.side / Math.max(width, height),
    Math.sqrt(MAX_IMAGE.pixels / (width * height)),
  );
  const canvas = new OffscreenCanvas(Math.ceil(width * scale), Math.ceil(height * scale));
  canvas.getContext("2d")?.drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob();
}
