import { Fragment } from "react";

/** A message of the server's, whose `quoted` names are set apart. */
export function Message({ text }: { text: string }) {
  return text.split("`").map((part, index) => (
    // biome-ignore lint/suspicious/noArrayIndexKey: the parts of one sentence never move
    <Fragment key={index}>{index % 2 === 1 ? <b className="quoted">{part}</b> : part}</Fragment>
  ));
}

export function Warnings({ texts }: { texts: string[] }) {
  return texts.map((text) => (
    <div key={text} className="problem" data-tone="warning">
      <Message text={text} />
    </div>
  ));
}
