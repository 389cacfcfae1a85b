type Child = Node | string | false | undefined;

/** Returns a new element. A string among its children is always text, and never markup. */
export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Record<string, string> = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.filter((child) => child !== false && child !== undefined));
  return made;
}

/** Returns a name's parts, between which a line may break. A browser would not break at an underscore. */
export const breakable = (name: string) =>
  name.split(/(?<=_)/).flatMap((word, place) => (place ? [element("wbr"), word] : [word]));

export function button(label: string, onClick: () => void): HTMLButtonElement {
  return Object.assign(element("button", { type: "button" }, label), { onclick: onClick });
}

export function fileButton(label: string, accept: string, onFile: (file: File) => void): HTMLButtonElement {
  const chooser = element("input", { type: "file", accept, hidden: "" });
  chooser.onchange = () => {
    const [file] = chooser.files ?? [];
    chooser.value = ""; // So that the same file can be chosen again.
    if (file) onFile(file);
  };
  document.body.append(chooser);
  return button(label, () => chooser.click());
}

export const warningLines = (warnings: string[]) =>
  warnings.map((each) => element("p", { class: "warning" }, each));

export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));

/** Lets the browser draw and answer before more work is done. */
export const pause = () => new Promise((resume) => setTimeout(resume));
