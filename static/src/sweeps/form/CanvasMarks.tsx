/** Shows in the inspector which settings are marked for a search. */

import { Anchor, Text } from "@mantine/core";
import { Link } from "wouter";
import { DimensionFields } from "./DimensionFields";
import type { Markable } from "./marking";
import { useMarks } from "./marks";
import { SearchToggle } from "./Searchable";

export function MarkToggle({
  markable,
  isStop = false,
}: {
  markable: Markable | undefined;
  isStop?: boolean;
}) {
  const { space, set } = useMarks();
  if (!markable) return null;
  const { title, path = "", mark } = markable;
  const isOn = path in space;
  return (
    <SearchToggle
      title={title}
      isOn={isOn}
      // The keyboard has a command for a layer's settings, and so passes from field to field.
      tabIndex={isStop ? undefined : -1}
      onClick={() => (isOn ? set(path, undefined) : mark())}
    />
  );
}

/** Shows what is tried for those of these paths that are marked. */
export function Marked({ paths }: { paths: (string | undefined)[] }) {
  const marked = Object.keys(useMarks().space).filter((path) => paths.includes(path));
  if (marked.length === 0) return null;
  return (
    <section className="search-box" aria-label="Searched">
      {marked.map((path) => (
        <DimensionFields key={path} path={path} />
      ))}
      <Text size="xs" c="dimmed">
        A search tries these in place of the canvas’s value.{" "}
        <Anchor component={Link} href="/train" inherit underline="always">
          Set up the search
        </Anchor>
      </Text>
    </section>
  );
}
