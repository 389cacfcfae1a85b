import type { Input } from "./description";
import { breakable, element } from "./dom";

/** A browser is slow to open a longer list, so only the first that match what is typed are offered. */
const MAX_CHOICES = 200;

/** A browser's spelling service may be a remote one. */
const PRIVATE = { autocomplete: "off", spellcheck: "false" };

/** The part of the form for one column. */
export interface Field {
  input: Input;
  root: HTMLElement;
  /** Returns the cell, which is null while the field is empty. */
  value(): unknown;
  clear(): void;
  showFault(fault: string): void;
}

/** Gives a field its list of choices, and returns a function that gives its text. */
function offerChoices(control: HTMLInputElement, list: HTMLElement, categories: string[]): () => string {
  const offer = (typed: string) => {
    const matching = categories.filter((each) => each.toLowerCase().includes(typed));
    list.replaceChildren(...matching.slice(0, MAX_CHOICES).map((value) => element("option", { value })));
  };
  // A browser lists only the choices that match the field's text, so a click puts the chosen one aside.
  let aside = "";
  const putAside = (text: string) => {
    aside = text;
    control.placeholder = text || "Choose or type";
    if (categories.length > MAX_CHOICES || !list.firstChild) offer(control.value.trim().toLowerCase());
  };
  const restore = () => {
    control.value ||= aside;
    putAside("");
  };
  control.onpointerdown = () => {
    if (!categories.includes(control.value)) return;
    const chosen = control.value;
    control.value = "";
    putAside(chosen);
  };
  control.onkeydown = ({ key }) => {
    if (!aside || key === "ArrowDown" || key === "ArrowUp") return;
    restore();
    control.select();
  };
  control.oninput = () => putAside("");
  control.onblur = restore;
  control.setAttribute("list", list.id);
  putAside("");
  return () => control.value || aside;
}

function rangeOf({ range, unit }: Input): string {
  const shown = (end: number) => (unit === "%" ? `${Number((end * 100).toPrecision(4))}%` : end);
  return range?.map(shown).join(" to ") ?? "";
}

function labelOf({ name, unit }: Input, id: string): HTMLElement {
  return element("label", { for: id }, ...breakable(name), !!unit && ` (${unit})`);
}

export function textField(input: Input, id: string, isAlone: boolean): Field {
  const control = element("textarea", { id, ...PRIVATE, rows: isAlone ? "5" : "2" });
  return {
    input,
    root: element("div", { class: "field wide" }, labelOf(input, id), control),
    value: () => (control.value.trim() ? control.value : null),
    clear() {
      control.value = "";
    },
    showFault() {}, // Any text can be read.
  };
}

export function cellField(input: Input, id: string): Field {
  const control = element("input", {
    id,
    ...PRIVATE,
    placeholder: rangeOf(input),
    "aria-describedby": `${id}-fault`,
  });
  if (input.kind === "date") control.type = input.has_time ? "datetime-local" : "date";
  const note = element("p", { id: `${id}-fault`, class: "error" });
  const label = labelOf(input, id);
  const list = element("datalist", { id: `${id}-choices` });
  const typed = input.categories ? offerChoices(control, list, input.categories) : () => control.value;
  return {
    input,
    root: element("div", { class: input.has_time ? "field wide" : "field" }, label, control, note, list),
    value() {
      // A date that is partly filled in has no value, but must not pass for a missing one.
      if (control.validity.badInput) return "unfinished";
      const text = typed().trim();
      return input.unit === "%" && /\d$/.test(text) ? `${text}%` : text || null;
    },
    clear() {
      control.value = "";
    },
    showFault(fault) {
      note.textContent =
        fault && (control.validity.badInput ? "This date is not complete." : `This ${fault}`);
      control.setAttribute("aria-invalid", String(Boolean(fault)));
    },
  };
}
