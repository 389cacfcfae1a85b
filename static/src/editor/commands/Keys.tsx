const IS_MAC = /Mac|iPhone|iPad/.test(navigator.userAgent);
const KEY_NAMES: Record<string, string> = {
  mod: IS_MAC ? "⌘" : "Ctrl",
  alt: IS_MAC ? "⌥" : "Alt",
  escape: "Esc",
  delete: "Del",
};

/** Returns `mod+shift+z` as the caps of its keys. */
export function keysOf(keys: string): string[] {
  return keys.split(/\+(?!$)/).map((key) => KEY_NAMES[key] ?? key.charAt(0).toUpperCase() + key.slice(1));
}

/** Shows a shortcut's keys. They are not read out, since they would become part of the command's name. */
export function Keys({ keys, isSpoken = false }: { keys: string; isSpoken?: boolean }) {
  return (
    <span className="keys" aria-hidden={!isSpoken}>
      {keysOf(keys).map((key) => (
        <kbd key={key}>{key}</kbd>
      ))}
    </span>
  );
}
