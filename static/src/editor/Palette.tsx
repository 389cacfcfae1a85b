import { ActionIcon, CloseButton, Text, TextInput, Tooltip, UnstyledButton } from "@mantine/core";
import { useHotkeys } from "@mantine/hooks";
import { IconSearch } from "@tabler/icons-react";
import { type DragEvent, useRef, useState } from "react";
import { flushSync } from "react-dom";
import { useAddLayer } from "./canvas/adding";
import { LAYER_DRAG_TYPE } from "./canvas/view";
import { type Kind, useKinds } from "./catalogue";
import { FamilyIcon } from "./FamilyIcon";
import { bestMatch, search } from "./search";

function familiesOf(kinds: Kind[]): string[] {
  return [...new Set(kinds.map((kind) => kind.family))];
}

export function Palette() {
  const [query, setQuery] = useState("");
  const field = useRef<HTMLInputElement>(null);
  const kinds = [...useKinds().values()];
  const found = search(kinds, query);
  const best = bestMatch(found, query);
  const add = useAddLayer();
  useHotkeys([["/", () => field.current?.focus()]]);
  function goTo(family: string) {
    flushSync(() => setQuery(""));
    document.getElementById(`family-${family}`)?.scrollIntoView();
  }
  function addFirst() {
    if (!best) return;
    add(best);
    setQuery("");
  }
  return (
    <section className="palette" aria-label="Palette">
      <TextInput
        ref={field}
        m="xs"
        mb={0}
        aria-label="Search layers"
        placeholder="Search layers"
        leftSection={<IconSearch size={14} />}
        rightSection={
          query && <CloseButton size="sm" aria-label="Clear the search" onClick={() => setQuery("")} />
        }
        value={query}
        onChange={(event) => setQuery(event.target.value)}
        onKeyDown={(event) => {
          if (event.key === "Enter") addFirst();
          // The focus stays here after Enter, where the shortcut for the next layer would be typed as text.
          if (event.key === "/") event.preventDefault();
        }}
      />
      <nav aria-label="Families">
        {familiesOf(kinds).map((family) => (
          <Tooltip key={family} label={family} openDelay={0}>
            <ActionIcon size={24} aria-label={`Go to ${family}`} onClick={() => goTo(family)}>
              <FamilyIcon family={family} />
            </ActionIcon>
          </Tooltip>
        ))}
      </nav>
      <div className="scrolls">
        {familiesOf(found).map((family) => (
          <div key={family} id={`family-${family}`}>
            <h2 className="eyebrow">{family}</h2>
            {found
              .filter((kind) => kind.family === family)
              .map((kind) => (
                <Entry key={kind.type} kind={kind} isBest={kind === best} onClick={() => add(kind)} />
              ))}
          </div>
        ))}
        {found.length === 0 && (
          <Text size="xs" c="dimmed" p="xs">
            No layer matches. Try a shorter word, such as “conv”.
          </Text>
        )}
      </div>
    </section>
  );
}

function Entry({ kind, isBest, onClick }: { kind: Kind; isBest: boolean; onClick: () => void }) {
  function startDrag({ dataTransfer }: DragEvent) {
    dataTransfer.setData(LAYER_DRAG_TYPE, kind.type);
    dataTransfer.effectAllowed = "copy";
  }
  // Not a <button>, which Firefox will not drag.
  return (
    <Tooltip label={kind.summary} position="right" events={{ hover: true, focus: true, touch: false }}>
      <UnstyledButton
        component="div"
        role="button"
        tabIndex={0}
        className="palette-entry"
        data-best={isBest || undefined}
        draggable
        onDragStart={startDrag}
        onClick={onClick}
        onKeyDown={(event) => ["Enter", " "].includes(event.key) && onClick()}
      >
        <FamilyIcon family={kind.family} />
        {kind.type}
      </UnstyledButton>
    </Tooltip>
  );
}
