import "@mantine/spotlight/styles.css";

import { createSpotlight, Spotlight } from "@mantine/spotlight";
import { IconSearch } from "@tabler/icons-react";
import { type KeyboardEvent, useEffect, useState } from "react";
import { focusCanvas } from "../canvas/view";
import { FamilyIcon } from "../FamilyIcon";
import { Keys } from "./Keys";
import { type Choice, pick, type Question, ranked, useQuestion } from "./picking";

const MAX_SHOWN = 40;
/** The list hands these props on to its scroll area, though its type does not say so. */
const SCROLLS_BY_KEYS = { viewportProps: { tabIndex: 0 } };

export function Picker() {
  const { question } = useQuestion();
  useEffect(() => () => pick(undefined), []);
  return question && <Asking key={question.title} {...question} />;
}

function answer(choice?: Choice): void {
  pick(undefined);
  focusCanvas();
  choice?.run();
}

function Asking({ title, choices }: Question) {
  const [query, setQuery] = useState("");
  const [store] = useState(() => {
    const [made, { open }] = createSpotlight();
    open();
    return made;
  });
  const found = ranked(choices, query).slice(0, MAX_SHOWN);
  function press(event: KeyboardEvent) {
    const { key, ctrlKey, metaKey } = event;
    // The browser's own undo would go on to the field that was last typed in, and so change the model.
    if ((ctrlKey || metaKey) && /^[yz]$/i.test(key)) event.preventDefault();
    // The library marks a first choice only once something is typed.
    if (key === "Enter" && store.getState().selected < 0 && found[0]) answer(found[0]);
  }
  return (
    <Spotlight.Root
      store={store}
      query={query}
      onQueryChange={setQuery}
      onSpotlightClose={answer}
      shortcut={null}
      className="picker"
      attributes={{ content: { "aria-label": title } }}
      size={560}
      centered={false}
      scrollable={false}
      returnFocus={false}
      closeOnActionTrigger={false}
      transitionProps={{ duration: 0 }}
      overlayProps={{ backgroundOpacity: 0.25, blur: 0 }}
    >
      <Spotlight.Search
        autoFocus
        size="md"
        aria-label={title}
        placeholder={`${title}…`}
        leftSection={<IconSearch size={16} />}
        onKeyDown={press}
      />
      <Spotlight.ActionsList mah={380} {...SCROLLS_BY_KEYS}>
        {found.map((choice) => (
          <Spotlight.Action key={`${choice.label} ${choice.detail}`} onClick={() => answer(choice)}>
            {choice.family ? (
              <FamilyIcon family={choice.family} />
            ) : (
              <span className="family-icon">{choice.Icon && <choice.Icon size={16} stroke={1.7} />}</span>
            )}
            <span className="choice-label">{choice.label}</span>
            <span className="choice-detail">{choice.detail}</span>
            {choice.keys && <Keys keys={choice.keys} />}
          </Spotlight.Action>
        ))}
        {found.length === 0 && (
          <Spotlight.Empty>
            {choices.length > 0 ? "Nothing matches." : "There is nothing to choose here."}
          </Spotlight.Empty>
        )}
      </Spotlight.ActionsList>
    </Spotlight.Root>
  );
}
