/** Decides which dropped files are answered in the page, and which answer is whose. */

const MAX_SHOWN = 60;

/** Returns whether the files are a few images or sounds. Hidden files do not count, since the server leaves them out. */
export function areFewMedia(files: { name: string; type: string }[]): boolean {
  const visible = files.filter(({ name }) => !name.startsWith("."));
  return (
    visible.length > 0 &&
    visible.length <= MAX_SHOWN &&
    visible.every(({ type }) => /^(image|audio)\//.test(type))
  );
}

/** Returns a name as the server has it: browsers escape quotes and line breaks in an upload, and it tidies the rest. */
function received(name: string): string {
  const escaped = name.replace(/["\r\n]/g, encodeURIComponent);
  return escaped
    .replace(/^.*[\\/]/, "")
    .trim()
    .replaceAll("\u00a0", " ")
    .normalize();
}

/**
 * Returns the file that each of a reply's names stands for. The server leaves hidden and broken files out, so
 * places do not tell. Files of one name keep their order; if one of them was left out, none of them is known.
 */
export function filesNamed<T extends { name: string }>(names: string[], sent: T[]): (T | undefined)[] {
  return names.map((name, index) => {
    const files = sent.filter((file) => received(file.name) === name);
    const places = [...names.keys()].filter((place) => names[place] === name);
    return files.length === places.length ? files[places.indexOf(index)] : undefined;
  });
}
