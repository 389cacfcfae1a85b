/** Reads `$name` in a setting: an arg's value, or whole-number arithmetic on args. */

import { type Layer, withKey } from "./graph";

/** Gives an arg's new spelling or its value, or undefined to leave it. */
export type Lookup = (arg: string) => unknown;

const READ = /\$(\w+)/g;

export function substitute(value: unknown, lookup: Lookup): unknown {
  if (Array.isArray(value)) return value.map((item) => substitute(item, lookup));
  if (typeof value !== "string") return value;
  const whole = /^\s*\$(\w+)\s*$/.exec(value)?.[1];
  if (whole) return lookup(whole) === undefined ? value : lookup(whole);
  const text = value.replace(READ, (read, arg) => {
    const operand = String(lookup(arg) ?? read);
    return /^\$?\w+$/.test(operand) ? operand : `(${operand})`;
  });
  return text === value ? value : (calculate(text) ?? text);
}

export function substituteIn<T extends Layer>(layer: T, lookup: Lookup): T {
  const config = layer.config && mapValues(layer.config, (value) => substitute(value, lookup));
  const typed = { ...layer, type: String(substitute(layer.type, lookup)) };
  return withKey(withKey(typed, "config", config), "repeat", substitute(layer.repeat, lookup));
}

export function mapValues(record: Record<string, unknown>, change: (value: unknown) => unknown) {
  return Object.fromEntries(Object.entries(record).map(([key, value]) => [key, change(value)]));
}

/** Returns the args that these layers' own settings read. */
export function argsRead(layers: Layer[]): string[] {
  return argsIn(layers.map(({ type, config, repeat }) => [type, config, repeat]));
}

export function argsIn(value: unknown): string[] {
  return [...new Set([...JSON.stringify([value]).matchAll(READ)].map(([read]) => read.slice(1)))];
}

/** Evaluates arithmetic on numbers with Python's rounding, as on the server. Other text gives undefined. */
export function calculate(text: string): number | undefined {
  const tokens: string[] = text.match(/\d+|\/\/|\S/g) ?? [];
  const take = (...wanted: string[]) => (wanted.includes(tokens[0] ?? "") ? tokens.shift() : undefined);
  function factor(): number {
    if (take("-")) return -factor();
    if (!take("(")) return Number(tokens.shift());
    const inner = sum();
    return take(")") ? inner : Number.NaN;
  }
  function product(): number {
    let value = factor();
    for (let sign = take("*", "//", "%"); sign; sign = take("*", "//", "%")) {
      const right = factor();
      const quotient = Math.floor(value / right);
      value = sign === "*" ? value * right : sign === "//" ? quotient : value - quotient * right;
    }
    return value;
  }
  function sum(): number {
    let value = product();
    for (let sign = take("+", "-"); sign; sign = take("+", "-"))
      value += sign === "+" ? product() : -product();
    return value;
  }
  const value = sum();
  return tokens.length === 0 && Number.isSafeInteger(value) ? value : undefined;
}
