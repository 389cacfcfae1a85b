import { type Box, type Head, type Mask, type Prediction, partOf, type RowPrediction } from "./description";
import { breakable, element } from "./dom";
import { colourOf } from "./overlays";

const SHOWN_CLASSES = 5;
const LONG_VERDICT = 18;

const percent = new Intl.NumberFormat("en", { style: "percent", minimumFractionDigits: 1 });

function bars(shares: [label: string, share: number][], coloured?: string[]): HTMLElement {
  const items = shares.map(([label, share]) => {
    const bar = element("span", { class: "bar" });
    bar.style.setProperty("--share", `${share * 100}%`);
    if (coloured) bar.style.setProperty("--colour", colourOf(coloured.indexOf(label)));
    return element(
      "li",
      {},
      element("span", {}, ...breakable(label)),
      element("span", {}, percent.format(share)),
      bar,
    );
  });
  return element("ul", { class: "bars" }, ...items);
}

const verdict = (title: string, text: string, remark?: string) =>
  element(
    "div",
    {},
    element("p", { class: "muted" }, title),
    element("p", { class: text.length > LONG_VERDICT ? "verdict long" : "verdict" }, ...breakable(text)),
    remark && element("p", { class: "muted" }, remark),
  );

function classesView(title: string, { label, labels = [label as string], probabilities = {} }: Prediction) {
  const ranked = Object.entries(probabilities).sort((a, b) => b[1] - a[1]);
  const isOutranked = label !== undefined && (probabilities[label] as number) < (ranked[0]?.[1] as number);
  const remark = "Chosen by the model's threshold, though another is more likely.";
  return [
    verdict(title, labels.join(", ") || "No labels", isOutranked ? remark : undefined),
    bars(ranked.filter(([name], place) => place < SHOWN_CLASSES || labels.includes(name))),
  ];
}

/** Returns a function that writes numbers with their unit, and as finely as their interval warrants. */
function amountWriter(unit: string | null | undefined, width: number): (value: number) => string {
  const scale = unit === "%" ? 100 : 1;
  const decimals = 2 - Math.floor(Math.log10(width * scale));
  const { format } = new Intl.NumberFormat(
    "en",
    width > 0
      ? { maximumFractionDigits: Math.min(20, Math.max(0, decimals)) }
      : { maximumSignificantDigits: 6 },
  );
  return (value) => format(value * scale) + (unit === "%" ? unit : unit ? ` ${unit}` : "");
}

function valuesView({ columns, units }: Head, prediction: Prediction) {
  const [values = [], lows, highs] = [prediction.value, prediction.low, prediction.high].map((each) =>
    [each ?? []].flat(),
  );
  return values.map((value, place) => {
    const [low = Number.NaN, high = Number.NaN] = [lows?.[place], highs?.[place]];
    const written = amountWriter(units[place], high - low);
    const interval = Number.isNaN(low) ? undefined : `80% interval: ${written(low)} to ${written(high)}`;
    return verdict(columns[place] ?? "", written(value), interval);
  });
}

function boxesView(title: string, boxes: Box[], classes: string[]) {
  const found = `${boxes.length || "No"} ${boxes.length === 1 ? "object" : "objects"}`;
  return [
    verdict(title, found),
    bars(
      boxes.map(({ label, score }) => [label, score]),
      classes,
    ),
  ];
}

function maskView(title: string, { classes, data }: Mask) {
  const counts = classes.map(() => 0);
  for (const place of data) counts[place] = (counts[place] as number) + 1;
  const shares = classes.map((name, place): [string, number] => [
    name,
    (counts[place] as number) / data.length,
  ]);
  return [
    element("p", { class: "muted" }, `Share of the image, by ${title}`),
    bars(
      shares.filter(([, share]) => share).sort((a, b) => b[1] - a[1]),
      classes,
    ),
  ];
}

/** Returns the elements that show one row's prediction. */
export function answerView(heads: Head[], row: RowPrediction): HTMLElement[] {
  return heads.flatMap((head) => {
    const prediction = partOf(row, head);
    const title = (head.columns.length === 1 ? head.columns[0] : head.name) ?? "Labels";
    if (prediction.boxes) return boxesView(title, prediction.boxes, head.classes);
    if (prediction.mask) return maskView(title, prediction.mask);
    return prediction.probabilities ? classesView(title, prediction) : valuesView(head, prediction);
  });
}

/** Returns a prediction as JSON with all its digits, and without a mask's pixels. */
export const exactFigures = (row: RowPrediction) =>
  JSON.stringify(row, (_, value) => (value instanceof Uint16Array ? undefined : value), 2);
