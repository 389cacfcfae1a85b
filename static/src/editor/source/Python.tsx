import { memo } from "react";

const TOKENS =
  /("""[^"]*"""|"[^"\n]*")|\b(class|def|return|import|from|as|for|in)\b|\b(\d[\d_.]*(?:e[-+]?\d+)?|True|False|None)\b/;
/** Lists what `split` gives in turn: plain text, and then each group. */
const KINDS = [undefined, "text", "keyword", "value"];
/** Longer code is not coloured, as that would make every edit wait. */
const MAX_COLOURED = 100_000;

/** Colours the little of Python that generated code has. */
export const Python = memo(function Python({ source }: { source: string }) {
  if (source.length > MAX_COLOURED) return <code>{source}</code>;
  return (
    <code>
      {source.split(TOKENS).map((part, place) => {
        const kind = KINDS[place % KINDS.length];
        return kind && part ? (
          // biome-ignore lint/suspicious/noArrayIndexKey: a token has no identity but its place
          <span key={place} data-token={kind}>
            {part}
          </span>
        ) : (
          part
        );
      })}
    </code>
  );
});
