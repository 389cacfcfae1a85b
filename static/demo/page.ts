import { answerView, exactFigures } from "./answer";
import { CellError } from "./cells";
import { headsOf, type RowPrediction } from "./description";
import { button, element, messageOf, pause, warningLines } from "./dom";
import { cellField, type Field, textField } from "./fields";
import { type ImageField, imageField } from "./imageField";
import type { Model } from "./model";
import { tableFileCard } from "./tableFile";

/** A run can hold up the page, so a model of text waits for a gap of this many milliseconds in the typing. */
const TYPING_GAP = 200;

const hint = (text: string) => element("p", { class: "muted" }, text);

function show(root: HTMLElement, name: string, ...children: HTMLElement[]): void {
  document.title = name;
  root.replaceChildren(element("h1", {}, name), ...children);
}

export function showLoading(root: HTMLElement, name: string, share: number): void {
  show(
    root,
    name,
    hint("Loading the model…"),
    element("progress", { value: `${share}`, "aria-label": "Loading" }),
  );
}

export function showFailure(root: HTMLElement, error: unknown): void {
  const message = `The model could not be loaded. ${messageOf(error)}`;
  show(root, document.title, element("p", { class: "error", role: "alert" }, message));
}

/** Returns the card with the prediction, and the function that brings it up to date with the fields. */
function answerCard(model: Model, fields: Field[], images: ImageField[]) {
  const heads = headsOf(model.description.outputs);
  const answer = element("div", { class: "stack", role: "status" });
  const figures = element("pre");
  const exact = element("details", {}, element("summary", {}, "Exact figures"), figures);
  const root = element(
    "section",
    { class: "card answer", "aria-label": "Prediction", tabindex: "0" },
    element("h2", {}, "Prediction"),
    answer,
    exact,
  );
  const draw = (row?: RowPrediction) => Promise.all(images.map((each) => each.draw(heads, row)));
  let turn = 0;

  async function update(): Promise<void> {
    const own = ++turn;
    const cells = fields.map((field) => field.value());
    const settle = (children: HTMLElement[], json = "", fault?: CellError) => {
      if (own !== turn) return;
      answer.replaceChildren(...children);
      figures.textContent = json;
      exact.hidden = !json;
      for (const field of fields) field.showFault(field.input.name === fault?.column ? fault.fault : "");
    };
    if (images.some((each) => !each.value()) || cells.every((cell) => cell === null)) {
      settle([
        hint(
          images.length ? "Choose an image to see the prediction." : "Fill in a field to see the prediction.",
        ),
      ]);
      await draw();
      return;
    }
    try {
      if (images.length) {
        settle([hint("Predicting…")]);
        await draw();
        await pause();
        if (own !== turn) return;
      }
      const { predictions, warnings } = await model.predict(cells.map((cell) => [cell]));
      const [row = {}] = predictions;
      settle([...answerView(heads, row), ...warningLines(warnings)], exactFigures(row));
      if (own === turn) await draw(row);
    } catch (error) {
      if (error instanceof CellError)
        settle([hint(`Correct “${error.column}” to see the prediction.`)], "", error);
      else settle([element("p", { class: "error" }, messageOf(error))]);
    }
  }
  return { root, update };
}

/** Hands over each file that is dropped or pasted anywhere, which the browser would otherwise open. */
function onFile(take: (file: File, target: Node) => void): void {
  const handle = (event: Event, transfer: DataTransfer | null) => {
    const [file] = transfer?.files ?? [];
    if (!file) return;
    event.preventDefault();
    take(file, event.target as Node);
  };
  addEventListener(
    "dragover",
    (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault(),
  );
  addEventListener("drop", (event) => handle(event, event.dataTransfer));
  // A spreadsheet's cells are copied both as text and as an image.
  addEventListener("paste", (event) => {
    const isTyping = (event.target as Element).matches("input, textarea");
    if (!isTyping || !event.clipboardData?.getData("text/plain")) handle(event, event.clipboardData);
  });
}

export function showPage(root: HTMLElement, model: Model): void {
  const { name, inputs, max_pixels } = model.description;
  const update = () => void answer.update();
  const isAlone = inputs.length === 1;
  const fields = inputs.map((input, place) => {
    if (input.kind === "image") return imageField(input, isAlone, max_pixels, update);
    const id = `field-${place}`;
    return input.kind === "text" ? textField(input, id, isAlone) : cellField(input, id);
  });
  const images = fields.filter((field): field is ImageField => field.input.kind === "image");
  const cells = fields.filter((field) => field.input.kind !== "image");
  const answer = answerCard(model, fields, images);
  const grid = element("div", { class: "fields" }, ...cells.map((field) => field.root));
  let waiting: number | undefined;
  grid.oninput = () => {
    clearTimeout(waiting);
    if (inputs.some(({ kind }) => kind === "text")) waiting = window.setTimeout(update, TYPING_GAP);
    else update();
  };
  // A date that is partly filled in sends no input event.
  grid.addEventListener("focusout", (event) => (event.target as Element).matches("[type^=date]") && update());
  const clear = button("Clear", () => {
    for (const field of fields) field.clear();
    update();
  });
  const rest = cells.length
    ? [grid, !isAlone && hint("Leave a field empty if its value is not known."), clear]
    : [];
  const form = element(
    "section",
    { class: "card", "aria-label": "Input" },
    ...images.map((each) => each.root),
    ...rest,
  );
  const table = images.length ? undefined : tableFileCard(model);
  onFile((file, target) => {
    const aimedAt = images.find((each) => each.root.contains(target));
    (table ?? aimedAt ?? images.find((each) => !each.value()) ?? images[0])?.take(file);
  });
  const promise = hint("This model runs in your browser. Nothing that you enter leaves it.");
  const layout = images.length || isAlone ? "columns" : "columns long-form";
  show(root, name, promise, element("div", { class: layout }, form, answer.root, table?.root));
  update();
}
