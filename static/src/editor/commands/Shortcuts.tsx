import { modals } from "@mantine/modals";
import type { Command } from "./commands";
import { Keys } from "./Keys";

const TOPICS: Command["topic"][] = ["Layers", "Getting about", "Links", "Blocks", "The model"];
const ARROWS = "← ↑ ↓ →";
const MOVES: Pick<Command, "topic" | "label" | "keys">[] = [
  { topic: "Getting about", label: "Select the next layer", keys: [ARROWS] },
  { topic: "Getting about", label: "Select more", keys: [`shift+${ARROWS}`] },
  { topic: "Layers", label: "Move", keys: [`alt+${ARROWS}`] },
];

export function showShortcuts(commands: Command[]): void {
  modals.open({
    title: "Keyboard shortcuts",
    size: 900,
    children: <Sheet commands={[...MOVES, ...commands]} />,
  });
}

function Sheet({ commands }: { commands: typeof MOVES }) {
  return (
    <div className="shortcuts">
      {TOPICS.map((heading) => (
        <section key={heading}>
          <h3 className="eyebrow">{heading}</h3>
          <dl>
            {commands.map(
              ({ topic, label, keys }) =>
                topic === heading &&
                keys && (
                  <div key={label}>
                    <dt>{label.replace("…", "")}</dt>
                    <dd>
                      <Keys keys={keys[0]} isSpoken />
                    </dd>
                  </div>
                ),
            )}
          </dl>
        </section>
      ))}
    </div>
  );
}
