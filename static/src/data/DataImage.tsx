import "./data.css";

import type { SyntheticEvent } from "react";

const FAINT = 32;
const SMALL = 128;

/** Keeps a tiny image's pixels sharp, and brightens one with few grey levels, which would look black. */
function enhance({ currentTarget: image }: SyntheticEvent<HTMLImageElement>): void {
  const { naturalWidth: width, naturalHeight: height } = image;
  image.style.imageRendering = 2 * height <= image.clientHeight ? "pixelated" : "";
  const context = new OffscreenCanvas(SMALL, SMALL).getContext("2d") as OffscreenCanvasRenderingContext2D;
  context.drawImage(image, 0, 0, Math.min(width, SMALL), Math.min(height, SMALL));
  const { data } = context.getImageData(0, 0, SMALL, SMALL);
  const peak = data.reduce(
    (maximum, level, index) => (index % 4 === 3 ? maximum : Math.max(maximum, level)),
    1,
  );
  image.style.filter = peak <= FAINT ? `brightness(${255 / peak})` : "";
}

interface DataImageProps {
  className: string;
  alt: string;
  src: string;
  /** Is told the upright image's width and height, once it has loaded. */
  onSize?: (size: number[]) => void;
}

export function DataImage({ className, alt, src, onSize }: DataImageProps) {
  function loaded(event: SyntheticEvent<HTMLImageElement>) {
    enhance(event);
    onSize?.([event.currentTarget.naturalWidth, event.currentTarget.naturalHeight]);
  }
  return <img className={className} alt={alt} src={src} onLoad={loaded} />;
}

export function thumbnailAddress(dataset: number, column: string, row: number, size: number): string {
  return `api/datasets/${dataset}/pictures/${row}?${new URLSearchParams({ column, size: String(size) })}`;
}
