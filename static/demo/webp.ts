const HAS_EXIF = 0x08;
const FLAGS_AT = 20;
const ORIENTATION_TAG = 0x0112;

function orientationIn(exif: DataView): number {
  const start = exif.getUint32(0) === 0x45786966 ? 6 : 0; // Some programs write "Exif" first.
  const isLittle = exif.getUint8(start) === 0x49;
  const table = start + exif.getUint32(start + 4, isLittle);
  for (let entry = 0; entry < exif.getUint16(table, isLittle); entry++) {
    const at = table + 2 + 12 * entry;
    if (exif.getUint16(at, isLittle) === ORIENTATION_TAG) return exif.getUint16(at + 8, isLittle);
  }
  return 1;
}

/** Takes the EXIF orientation out of a WebP file, since only some browsers apply it there. */
export async function splitOrientation(file: Blob): Promise<[file: Blob, orientation: number]> {
  if ((await file.slice(8, 16).text()) !== "WEBPVP8X") return [file, 1];
  const view = new DataView(await file.arrayBuffer());
  try {
    let at = 12;
    while (view.getUint32(at) !== 0x45584946) at += 8 + 2 * Math.ceil(view.getUint32(at + 4, true) / 2); // "EXIF"
    const orientation = orientationIn(new DataView(view.buffer, at + 8));
    view.setUint8(FLAGS_AT, view.getUint8(FLAGS_AT) & ~HAS_EXIF);
    view.setUint32(at, 0x4a554e4b); // "JUNK"
    return [new Blob([view]), orientation];
  } catch {
    return [file, 1]; // The file ended before any orientation.
  }
}

/** Returns an image as it is meant to be seen under an EXIF orientation. */
export function upright(image: ImageBitmap, orientation: number): ImageBitmap {
  if (orientation < 2 || orientation > 8) return image;
  const isTurned = orientation > 4;
  const [width, height] = isTurned ? [image.height, image.width] : [image.width, image.height];
  const x = [2, 3, 6, 7].includes(orientation) ? -1 : 1;
  const y = [3, 4, 7, 8].includes(orientation) ? -1 : 1;
  const canvas = new OffscreenCanvas(width, height);
  const context = canvas.getContext("2d") as OffscreenCanvasRenderingContext2D;
  context.setTransform(x, 0, 0, y, x < 0 ? width : 0, y < 0 ? height : 0);
  if (isTurned) context.transform(0, 1, 1, 0, 0, 0);
  context.drawImage(image, 0, 0);
  image.close();
  return canvas.transferToImageBitmap();
}
