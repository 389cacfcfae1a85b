import { Text } from "@mantine/core";
import { counted } from "../shell/format";

type Plane = number[][];

/** Paints planes with mid grey as 0. Three are red, green and blue; any other number lie side by side. */
function paint(canvas: HTMLCanvasElement, planes: Plane[], peak: number): void {
  const image = new ImageData(canvas.width, canvas.height).data.map((_, index) => {
    const [pixel, channel] = [Math.floor(index / 4), index % 4];
    const value = planes[channel % planes.length]?.[Math.floor(pixel / canvas.width)]?.[pixel % canvas.width];
    return channel === 3 ? 255 : 127.5 * (1 + (value ?? 0) / peak);
  });
  canvas.getContext("2d")?.putImageData(new ImageData(image, canvas.width), 0, 0);
}

export function Filters({ filters, total }: { filters: Plane[][]; total: number }) {
  const isColour = filters[0]?.length === 3;
  const shown =
    filters.length < total ? `The first ${filters.length} of ${total} filters` : counted(total, "filter");
  return (
    <>
      <Text size="xs" c="dimmed">
        {shown}, each at its own full contrast. Grey is 0
        {isColour ? "." : ", light is above it and dark below."}
      </Text>
      <div className="filters" role="img" aria-label={shown}>
        {[...filters.entries()].map(([number, filter]) => {
          const peak = Math.max(...filter.flat(2).map(Math.abs)) || 1;
          const images = isColour ? [filter] : filter.map((plane) => [plane]);
          return (
            <span key={number} title={`Filter ${number}`}>
              {[...images.entries()].map(([channel, planes]) => (
                <canvas
                  key={channel}
                  width={planes[0]?.[0]?.length}
                  height={planes[0]?.length}
                  ref={(canvas) => void (canvas && paint(canvas, planes, peak))}
                />
              ))}
            </span>
          );
        })}
      </div>
    </>
  );
}
