import { ActionIcon, CloseButton, Text, TextInput, Tooltip, UnstyledButton } from "@mantine/core";
import { IconSearch } from "@tabler/icons-react";
import {
  type CSSProperties,
  type DragEvent,
  type KeyboardEvent,
  memo,
  useEffect,
  useRef,
  useState,
} from "react";
import { flushSync } from "react-dom";
import { addLayer, isOffered } from "./actions/adding";
import { dragged } from "./canvas/dropping";
import { focusCanvas } from "./canvas/view";
import { type Kind, useKinds } from "./catalogue";
import { FamilyIcon } from "./FamilyIcon";
import { bestMatch, search } from "./search";
import { useSessionState } from "./session";
import { useWorkspace } from "./workspace";

function familiesOf(kinds: Kind[]): string[] {
  return [...new Set(kinds.map((kind) => kind.family))];
}

export function Palette() {
  const workspace = useWorkspace();
  const [query, setQuery] = useState("");
  const [chosen, setChosen] = useState<string>();
  const blocks = useSessionState((state) => state.history.present.blocks);
  useSessionState((state) => state.scope.path);
  const kinds = useKinds({ blocks }).all.filter((kind) => isOffered(workspace, kind));
  const found = search(kinds, query);
  const best = found.find(({ type }) => type === chosen) ?? bestMatch(found, query);
  function ask(text: string) {
    setQuery(text);
    setChosen(undefined);
  }
  function goTo(family: string) {
    flushSync(() => ask(""));
    document.getElementById(`family-${family}`)?.scrollIntoView();
  }
  function press(event: KeyboardEvent) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) setChosen(found[Math.max(0, (best ? found.indexOf(best) : -1) + step)]?.type ?? best?.type);
    if (event.key === "Enter" && best) addLayer(workspace, best);
    if (event.key === "Escape" || (event.key === "Enter" && best)) {
      ask("");
      focusCanvas();
    }
    if (step || event.key === "/") event.preventDefault();
  }
  return (
    <section className="palette" aria-label="Palette">
      <TextInput
        m="xs"
        mb={0}
        aria-label="Search layers"
        placeholder="Search layers"
        autoComplete="off"
        leftSection={<IconSearch size={14} />}
        rightSection={
          query ? (
            <CloseButton size="sm" aria-label="Clear the search" onClick={() => ask("")} />
          ) : (
            <kbd>/</kbd>
          )
        }
        value={query}
        onChange={(event) => ask(event.target.value)}
        onKeyDown={press}
      />
      <nav aria-label="Families">
        {familiesOf(kinds).map((family) => (
          <Tooltip key={family} label={family} openDelay={0}>
            <ActionIcon size={24} tabIndex={-1} aria-label={`Go to ${family}`} onClick={() => goTo(family)}>
              <FamilyIcon family={family} />
            </ActionIcon>
          </Tooltip>
        ))}
      </nav>
      <div className="scrolls">
        {/* What a search leaves out is only hidden, since drawing it all anew would delay the added layer. */}
        {familiesOf(kinds).map((family) => (
          <div
            key={family}
            id={`family-${family}`}
            className="palette-family"
            style={{ "--entries": found.filter((kind) => kind.family === family).length } as CSSProperties}
            hidden={!found.some((kind) => kind.family === family)}
          >
            <h2 className="eyebrow">{family}</h2>
            {kinds
              .filter((kind) => kind.family === family)
              .map((kind) => (
                <div key={kind.type} hidden={!found.includes(kind)}>
                  <Entry
                    kind={kind}
                    isBest={kind === best}
                    isTabStop={kind === (best ?? found[0])}
                    explains={(query !== "" && found.includes(kind)) || kind === best}
                  />
                </div>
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

interface EntryProps {
  kind: Kind;
  isBest: boolean;
  /** Is true of only one entry, since the arrow keys in the search field reach them all. */
  isTabStop: boolean;
  explains: boolean;
}

const Entry = memo(function Entry({ kind, isBest, isTabStop, explains }: EntryProps) {
  const workspace = useWorkspace();
  const element = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (isBest) element.current?.scrollIntoView({ block: "nearest" });
  }, [isBest]);
  function add() {
    addLayer(workspace, kind);
    focusCanvas();
  }
  function startDrag({ dataTransfer }: DragEvent) {
    dragged.kind = kind;
    dataTransfer.setData("application/x-layersmith-layer", kind.type);
    dataTransfer.effectAllowed = "copy";
  }
  // Not a <button>, which Firefox will not drag.
  return (
    <Tooltip label={kind.summary} position="right" disabled={explains}>
      <UnstyledButton
        ref={element}
        component="div"
        role="button"
        aria-label={kind.type}
        aria-description={kind.summary}
        tabIndex={isTabStop ? 0 : -1}
        className="palette-entry"
        data-best={isBest || undefined}
        draggable
        onDragStart={startDrag}
        onDragEnd={() => delete dragged.kind}
        onClick={add}
        onKeyDown={(event) => ["Enter", " "].includes(event.key) && add()}
      >
        <FamilyIcon family={kind.family} />
        <span>{kind.type}</span>
        {explains && <small>{kind.summary}</small>}
      </UnstyledButton>
    </Tooltip>
  );
});
