import { CloseButton, Text, TextInput, Tooltip, UnstyledButton } from "@mantine/core";
import { useHotkeys } from "@mantine/hooks";
import { IconSearch } from "@tabler/icons-react";
import { type DragEvent, useRef, useState } from "react";
import { useAddLayer } from "./canvas/adding";
import { LAYER_DRAG_TYPE } from "./canvas/view";
import { type Kind, useKinds } from "./catalogue";
import { FamilyIcon } from "./FamilyIcon";

/** The kinds whose name matches, or failing that those whose description does. */
function search(kinds: Kind[], query: string): Kind[] {
  const words = query.toLowerCase().split(/\s+/);
  const matching = (text: (kind: Kind) => string) =>
    kinds.filter((kind) => words.every((word) => text(kind).toLowerCase().includes(word)));
  const byName = matching((kind) => kind.type);
  return byName.length > 0 ? byName : matching((kind) => `${kind.type} ${kind.family} ${kind.summary}`);
}

export function Palette() {
  const [query, setQuery] = useState("");
  const field = useRef<HTMLInputElement>(null);
  const found = search([...useKinds().values()], query);
  const add = useAddLayer();
  useHotkeys([["/", () => field.current?.focus()]]);
  function addFirst() {
    if (!query || !found[0]) return;
    add(found[0]);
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
      <div className="scrolls">
        {[...new Set(found.map((kind) => kind.family))].map((family) => (
          <div key={family}>
            <h2 className="eyebrow">{family}</h2>
            {found
              .filter((kind) => kind.family === family)
              .map((kind) => (
                <Entry key={kind.type} kind={kind} onClick={() => add(kind)} />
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

function Entry({ kind, onClick }: { kind: Kind; onClick: () => void }) {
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
