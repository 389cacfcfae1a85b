import { UnstyledButton } from "@mantine/core";
import { IconAlertTriangle } from "@tabler/icons-react";
import { Fragment, useState } from "react";
import { withLabels } from "./labels";

/** Shows a message of the server's, whose `quoted` names are set apart, and whose fields go by their labels. */
export function Message({ text }: { text: string }) {
  return withLabels(text)
    .split("`")
    .map((part, index) => (
      // biome-ignore lint/suspicious/noArrayIndexKey: the parts of one sentence never move
      <Fragment key={index}>{index % 2 === 1 ? <b className="quoted">{part}</b> : part}</Fragment>
    ));
}

const MAX_WARNINGS = 3;

/** Lists warnings. Many are collapsed, so that they do not push the view's subject off the screen. */
export function Warnings({ texts }: { texts: string[] }) {
  const [isOpen, setOpen] = useState(false);
  const all = [...new Set(texts)];
  const canCollapse = all.length > MAX_WARNINGS + 1;
  if (all.length === 0) return null;
  return (
    <div className="problem warnings" data-tone="warning">
      {(canCollapse && !isOpen ? all.slice(0, MAX_WARNINGS) : all).map((text) => (
        <p key={text}>
          <IconAlertTriangle size={13} aria-hidden />
          <Message text={text} />
        </p>
      ))}
      {canCollapse && (
        <UnstyledButton aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
          {isOpen ? "Show fewer" : `Show ${all.length - MAX_WARNINGS} more`}
        </UnstyledButton>
      )}
    </div>
  );
}
