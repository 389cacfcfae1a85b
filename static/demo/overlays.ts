import type { Box, Mask } from "./description";

/** Returns a class's colour. Neighbouring classes get hues that lie far apart. */
export const colourOf = (place: number) => `hsl(${(225 + place * 137.5) % 360} 85% 65%)`;

export function drawBoxes(
  context: CanvasRenderingContext2D,
  boxes: Box[],
  classes: string[],
  scale: number,
): void {
  const { width, height } = context.canvas;
  const size = Math.max(width, height) / 40;
  context.font = `600 ${size}px system-ui, sans-serif`;
  context.lineWidth = size / 6;
  context.textBaseline = "top";
  for (const { label, box } of boxes.toReversed()) {
    const [left, top, right, bottom] = box.map((each) => each * scale) as Box["box"];
    context.strokeStyle = context.fillStyle = colourOf(classes.indexOf(label));
    context.strokeRect(left, top, right - left, bottom - top);
    context.fillRect(left, top, context.measureText(label).width + size / 2, size * 1.3);
    context.fillStyle = "black";
    context.fillText(label, left + size / 4, top + size / 6);
  }
}

/** Tints each pixel with its class's colour. */
export function drawMask(context: CanvasRenderingContext2D, mask: Mask): void {
  const { width, height } = context.canvas;
  context.globalAlpha = 0.45;
  for (let y = 0; y < height; y++) {
    const start = Math.floor(((y + 0.5) * mask.height) / height) * mask.width;
    const classAt = (x: number) => mask.data[start + Math.floor(((x + 0.5) * mask.width) / width)] as number;
    for (let left = 0, x = 1; x <= width; x++) {
      if (x < width && classAt(x) === classAt(left)) continue;
      context.fillStyle = colourOf(classAt(left));
      context.fillRect(left, y, x - left, 1);
      left = x;
    }
  }
  context.globalAlpha = 1;
}
