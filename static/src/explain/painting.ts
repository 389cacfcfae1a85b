/** Paints numbers as pixels. */

export type Plane = number[][];
type Colour = [red: number, green: number, blue: number, alpha: number];

export function imageOf(plane: Plane, colourOf: (value: number) => Colour): ImageData {
  const pixels = Uint8ClampedArray.from(plane.flat().flatMap(colourOf));
  return new ImageData(pixels, plane[0]?.length ?? 1);
}

/** Returns the colour of -1 to 1: orange, clear, indigo. It reads on a light page and on a dark one. */
export function signedColour(share: number): Colour {
  return share < 0 ? [253, 126, 20, -255 * share] : [92, 124, 250, 255 * share];
}

/** Returns the colour of 0 to 1: a dark veil, through red, to yellow. */
function heatColour(heat: number): Colour {
  return [510 * heat, 460 * (heat - 0.5), 110 * (1 - 2 * heat), 120 + 50 * heat];
}

/** Paints a heat map. The values are stretched before they are coloured, so that every colour drawn is on the scale. */
export function paintHeat(canvas: HTMLCanvasElement, heat: Plane): void {
  const grey = imageOf(heat, (value) => [255 * value, 0, 0, 255]);
  const small = new OffscreenCanvas(grey.width, grey.height);
  small.getContext("2d")?.putImageData(grey, 0, 0);
  const context = canvas.getContext("2d", { willReadFrequently: true }) as CanvasRenderingContext2D;
  context.drawImage(small, 0, 0, canvas.width, canvas.height);
  const image = context.getImageData(0, 0, canvas.width, canvas.height);
  for (let at = 0; at < image.data.length; at += 4) {
    image.data.set(heatColour((image.data[at] ?? 0) / 255), at);
  }
  context.putImageData(image, 0, 0);
}
