import { replaceEqualDeep } from "@tanstack/react-query";
import { type ComponentType, memo, useLayoutEffect, useRef, useState } from "react";

type Handler = (...args: unknown[]) => unknown;

/**
 * Returns a component that renders again only when the contents of its props change, however they were made.
 * Its functions must be event handlers: it always calls the latest, but a new one alone does not render it.
 */
export function steady<Props extends object>(Component: ComponentType<Props>) {
  const Memoized = memo(Component) as ComponentType<Props>;
  return function Steady(props: Props) {
    const [latest, shown] = [useRef(props), useRef(props)];
    const [handlers] = useState(() => new Map<string, Handler>());
    useLayoutEffect(() => {
      latest.current = props;
    });
    function handlerFor(key: string): Handler | undefined {
      if (!handlers.has(key))
        handlers.set(key, (...args) => (latest.current as Record<string, Handler>)[key]?.(...args));
      return handlers.get(key);
    }
    const entries = Object.entries(props).map(([key, value]) => [
      key,
      typeof value === "function" ? handlerFor(key) : value,
    ]);
    shown.current = replaceEqualDeep(shown.current, Object.fromEntries(entries) as Props);
    return <Memoized {...shown.current} />;
  };
}
