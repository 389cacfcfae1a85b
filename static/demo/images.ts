import { Tensor } from "onnxruntime-web/wasm";
import { Fault } from "./cells";
import { splitOrientation, upright } from "./webp";

/** A phone's canvas holds few pixels, so a large image is read in tiles. */
const TILE = 2048;

/** Returns an image upright and with its stored levels: the server applies no colour profile either. */
export async function decode(cell: unknown, maxPixels: number): Promise<ImageBitmap> {
  if (cell === null || cell === undefined) throw new Fault("needs an image.");
  const [source, orientation] =
    cell instanceof Blob ? await splitOrientation(cell) : [cell as ImageBitmapSource, 1];
  const image = await createImageBitmap(source, { colorSpaceConversion: "none" }).catch(() => {
    throw new Fault("is not an image that this browser can open. Try a JPEG or a PNG.");
  });
  if (image.width * image.height <= maxPixels) return upright(image, orientation);
  image.close();
  throw new Fault(`has more than ${maxPixels.toLocaleString("en")} pixels. Try a smaller image.`);
}

/** Returns an image's bytes as height × width × RGB, with white behind whatever is transparent. */
export function pixelsOf(image: ImageBitmap): Tensor {
  const { width, height } = image;
  const canvas = new OffscreenCanvas(Math.min(width, TILE), Math.min(height, TILE));
  const context = canvas.getContext("2d", { willReadFrequently: true }) as OffscreenCanvasRenderingContext2D;
  const pixels = new Uint8Array(width * height * 3);
  context.fillStyle = "white";
  for (let top = 0; top < height; top += TILE) {
    for (let left = 0; left < width; left += TILE) {
      context.fillRect(0, 0, TILE, TILE);
      context.drawImage(image, -left, -top);
      const tile = context.getImageData(0, 0, Math.min(TILE, width - left), Math.min(TILE, height - top));
      const { data } = tile;
      for (let row = 0, from = 0; row < tile.height; row++) {
        const end = from + tile.width * 4;
        for (let to = ((top + row) * width + left) * 3; from < end; from += 4) {
          pixels[to++] = data[from] as number;
          pixels[to++] = data[from + 1] as number;
          pixels[to++] = data[from + 2] as number;
        }
      }
    }
  }
  return new Tensor("uint8", pixels, [height, width, 3]);
}
