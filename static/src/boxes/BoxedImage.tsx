/** Draws boxes over an image, for the gallery, predictions and evaluations alike. */

import "./boxes.css";

import { useState } from "react";
import { DataImage } from "../data/DataImage";
import type { DrawnBox } from "./drawing";

interface BoxedImageProps {
  src: string;
  alt: string;
  boxes: DrawnBox[];
  /** Gives the width and height that the boxes refer to, where `src` is a smaller copy. */
  size?: readonly number[] | null;
  /** Only a large image has room for the boxes' captions. */
  fit: "line" | "tile" | "large";
}

export function BoxedImage({ src, alt, boxes, size, fit }: BoxedImageProps) {
  const [own, setOwn] = useState<number[]>();
  const [width = 1, height = 1] = size ?? own ?? [];
  const share = (length: number, side: number) => `${(100 * length) / side}%`;
  return (
    <span className="boxed" data-fit={fit} style={{ "--ratio": width / height }}>
      <span>
        <DataImage className="" alt={alt} src={src} onSize={setOwn} />
        {(size ?? own) &&
          [...boxes.entries()].map(([index, { box, caption, colour, isDashed, isQuiet }]) => {
            const [x0 = 0, y0 = 0, x1 = 0, y1 = 0] = box;
            const place = {
              left: share(x0, width),
              top: share(y0, height),
              width: share(x1 - x0, width),
              height: share(y1 - y0, height),
            };
            return (
              <i
                key={index}
                className="box"
                title={caption}
                data-dashed={isDashed || undefined}
                data-quiet={isQuiet || undefined}
                data-top={y0 < 0.05 * height || undefined}
                data-right={x0 > 0.8 * width || undefined}
                style={{ ...place, "--colour": colour }}
              >
                {fit === "large" && !isQuiet && <b>{caption}</b>}
              </i>
            );
          })}
      </span>
    </span>
  );
}

/** Says what each colour stands for. */
export function BoxLegend({ label, items }: { label: string; items: Omit<DrawnBox, "box">[] }) {
  return (
    <ul className="box-legend figures" aria-label={label}>
      {items.map(({ caption, colour, isDashed }) => (
        <li key={caption}>
          <i data-dashed={isDashed || undefined} style={{ "--colour": colour }} />
          {caption}
        </li>
      ))}
    </ul>
  );
}
