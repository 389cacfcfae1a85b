import { type Head, type Input, type Prediction, partOf, type RowPrediction } from "./description";
import { element, fileButton } from "./dom";
import type { Field } from "./fields";
import { decode } from "./images";
import { drawBoxes, drawMask } from "./overlays";

const PREVIEW_SIDE = 1200;
const MIN_PREVIEW_SIDE = 400;

/** Returns a copy of an image at the size that it is shown at, and its scale. */
async function previewOf(file: File, maxPixels: number) {
  const image = await decode(file, maxPixels);
  const side = Math.max(image.width, image.height);
  const scale = Math.min(PREVIEW_SIDE, Math.max(MIN_PREVIEW_SIDE, side)) / side;
  const small = await createImageBitmap(image, {
    resizeWidth: Math.ceil(image.width * scale),
    resizeHeight: Math.ceil(image.height * scale),
    resizeQuality: scale < 1 ? "high" : "pixelated",
  });
  image.close();
  return { small, scale };
}

export interface ImageField extends Field {
  take(file: File): void;
  /** Shows the image, with whatever was found in it. */
  draw(heads: Head[], row?: RowPrediction): Promise<void>;
}

export function imageField(
  input: Input,
  isAlone: boolean,
  maxPixels: number,
  onChange: () => void,
): ImageField {
  let file: File | null = null;
  let preview: ReturnType<typeof previewOf> | undefined;
  const canvas = element("canvas", { role: "img", "aria-label": "The chosen image", hidden: "" });
  const note = element("p", { class: "error" });
  const take = (chosen: File) => {
    file = chosen;
    preview = previewOf(file, maxPixels);
    onChange();
  };
  const root = element(
    "div",
    { class: "drop wide", role: "group", "aria-label": input.name },
    !isAlone && element("h2", {}, input.name),
    canvas,
    note,
    fileButton("Choose an image", "image/*", take),
    element("p", { class: "muted" }, "or drop or paste one here"),
  );
  return {
    input,
    root,
    take,
    value: () => file,
    clear() {
      file = null;
      preview = undefined;
    },
    showFault(fault) {
      note.textContent = fault && `“${file?.name}” ${fault}`;
    },
    async draw(heads, row) {
      const drawn = file;
      const shown = await preview?.catch(() => undefined); // Predicting says what is wrong with the file.
      if (drawn !== file) return;
      canvas.hidden = !shown;
      if (!shown) return;
      Object.assign(canvas, { width: shown.small.width, height: shown.small.height });
      const context = canvas.getContext("2d") as CanvasRenderingContext2D;
      context.drawImage(shown.small, 0, 0);
      for (const head of heads) {
        const { boxes, mask } = row && head.image === input.name ? partOf(row, head) : ({} as Prediction);
        if (mask) drawMask(context, mask);
        if (boxes) drawBoxes(context, boxes, head.classes, shown.scale);
      }
    },
  };
}
