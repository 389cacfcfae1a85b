/** Shows what the server refused at the field that it names. */

import { createContext, type ReactNode, use } from "react";
import { fieldAbout } from "./labels";
import { Message } from "./Message";

/** Holds the messages against the values of the fields inside it. */
export const Refusals = createContext<(string | undefined)[]>([]);

export function useRefusedFields() {
  return use(Refusals).flatMap((message = "") => {
    const field = fieldAbout(message);
    return field ? { ...field, message } : [];
  });
}

/** Returns a function that gives a field's `label`, and as its `error` any refusal that is about it. */
export function useLabelled(): (label: string) => { label: string; error: ReactNode } {
  const refused = useRefusedFields();
  return (label) => {
    const message = refused.find((field) => field.label === label)?.message;
    return { label, error: message && <Message text={message} /> };
  };
}
