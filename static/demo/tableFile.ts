import { CellError } from "./cells";
import { listLacking, placesOf } from "./columns";
import { csvLine, parseCsv, textOf, withoutFormulas } from "./csv";
import { type Head, headsOf, partOf, type RowPrediction } from "./description";
import { element, fileButton, messageOf, warningLines } from "./dom";
import type { Model } from "./model";
import { evidenceIn } from "./numbers";

const MAX_TABULATED_CLASSES = 20;
const TITLES = { value: "predicted", low: "low", high: "high" } as const;

type Cell = [title: string, value: string | number];

/** Returns the cells that a row gains, with the titles that the server gives them. */
function addedCells(heads: Head[], row: RowPrediction): Cell[] {
  return heads.flatMap((head) => {
    const { columns, classes } = head;
    const prediction = partOf(row, head);
    const { label, labels, probabilities = {} } = prediction;
    const cells: Cell[] = [];
    if (label !== undefined) {
      cells.push(
        [`predicted ${columns[0]}`, label],
        [`confidence in ${columns[0]}`, probabilities[label] ?? ""],
      );
    }
    if (labels) cells.push([`predicted ${columns.length === 1 ? columns[0] : "labels"}`, labels.join(";")]);
    for (const name of classes.length <= MAX_TABULATED_CLASSES ? classes : []) {
      cells.push([`probability of ${name}`, probabilities[name] ?? ""]);
    }
    for (const field of ["value", "low", "high"] as const) {
      for (const [place, value] of [prediction[field] ?? []].flat().entries()) {
        cells.push([`${TITLES[field]} ${columns[place]}`, value]);
      }
    }
    return cells.map(
      ([title, value]): Cell => [head.name === null ? title : `${head.name}: ${title}`, value],
    );
  });
}

/** Returns a CSV file with the predictions added to its rows. */
async function predictFile(model: Model, file: File, onProgress: (share: number) => void) {
  const { inputs, outputs } = model.description;
  const countWanted = (names: string[]) => placesOf(inputs, names).filter((place) => place >= 0).length;
  const { header, rows, lines, separator } = parseCsv(
    textOf(new Uint8Array(await file.arrayBuffer())),
    countWanted,
  );
  const places = placesOf(inputs, header);
  const lacking = listLacking(inputs, places);
  if (lacking) throw new Error(`The model needs columns that the file lacks: ${lacking}.`);
  const columns = places.map((place) => rows.map((row) => row[place]));
  const reply = await model
    .predict(columns, { hasSemicolons: separator === ";", onProgress })
    .catch((error) => {
      throw error instanceof CellError
        ? new Error(`In line ${lines[error.row]}, “${error.column}” ${error.fault}`)
        : error;
    });
  const marks = evidenceIn(columns.filter((_, place) => inputs[place]?.kind === "number").flat());
  const hasCommas = marks[","] > marks["."] || (separator === ";" && !marks["."]);
  const written = (value: string | number) =>
    typeof value === "string" ? withoutFormulas(value) : String(value).replace(".", hasCommas ? "," : ".");
  const heads = headsOf(outputs);
  const text = reply.predictions.flatMap((prediction, row) => {
    const added = addedCells(heads, prediction);
    const line = csvLine([...(rows[row] ?? []), ...added.map(([, value]) => written(value))], separator);
    return row ? line : [csvLine([...header, ...added.map(([title]) => written(title))], separator), line];
  });
  // By the mark at its start, a spreadsheet knows UTF-8.
  return { csv: new Blob(["\ufeff", text.join("")], { type: "text/csv" }), count: rows.length, ...reply };
}

/** Returns the card that predicts a CSV file, and the function that takes one. */
export function tableFileCard(model: Model) {
  const status = element("div", { class: "stack", role: "status" });
  let latest: File | undefined;
  let address = "";
  const take = async (file: File) => {
    latest = file;
    const show = (...children: HTMLElement[]) => file === latest && status.replaceChildren(...children);
    try {
      const { csv, count, warnings } = await predictFile(model, file, (share) =>
        show(element("p", { class: "muted" }, `Predicting… ${Math.floor(share * 100)}%`)),
      );
      if (file !== latest) return;
      URL.revokeObjectURL(address);
      address = URL.createObjectURL(csv);
      const name = `${file.name.replace(/\.[^.]*$/, "")}-predictions.csv`;
      const link = element("a", { href: address, download: name }, `Download ${name}`);
      const done = `Predicted ${count.toLocaleString("en")} ${count === 1 ? "row" : "rows"}. `;
      show(element("p", {}, done, link), ...warningLines(warnings));
    } catch (error) {
      show(element("p", { class: "error" }, messageOf(error)));
    }
    if (file === latest) status.scrollIntoView({ block: "nearest" });
  };
  const root = element(
    "section",
    { class: "card" },
    element("h2", {}, "Predict a file"),
    element(
      "p",
      { class: "muted" },
      "Choose or drop a CSV file with these columns, and get it back with predictions.",
    ),
    fileButton("Choose a CSV file", ".csv,.tsv,.txt", take),
    status,
  );
  return { root, take };
}
