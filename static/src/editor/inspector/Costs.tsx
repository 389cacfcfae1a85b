import { SegmentedControl, Stack, Text, UnstyledButton } from "@mantine/core";
import { joinPath } from "../../document/scope";
import { counted } from "../../shell/format";
import { showLayer } from "../actions/moving";
import { MEASURES, type Measure } from "../findings";
import { useCheck } from "../report";
import { useScope, useSessionState } from "../session";
import { useWorkspace } from "../workspace";

const MAX_LISTED = 8;
const CHOICES = Object.entries(MEASURES).map(([value, { title }]) => ({ value, label: title }));

function percent(share: number): string {
  return share < 0.005 ? "<1%" : `${Math.round(share * 100)}%`;
}

/** Shows the dearest layers by one measure, which the layers on the canvas then show too. */
export function Costs() {
  const workspace = useWorkspace();
  const { path } = useScope();
  const measure = useSessionState((state) => state.measure);
  const costs = [...useCheck().findings]
    .map(([name, found]) => ({ name, cost: found.costs[measure] }))
    .filter(({ cost }) => cost > 0)
    .sort((a, b) => b.cost - a.cost);
  const sum = (some: typeof costs) => some.reduce((total, { cost }) => total + cost, 0);
  const [total, rest] = [sum(costs), costs.slice(MAX_LISTED)];
  return (
    <Stack gap={2} component="section" aria-label="Where the costs go">
      <h3 className="eyebrow">Where the costs go</h3>
      <SegmentedControl
        aria-label="Measure"
        size="xs"
        my={4}
        data={CHOICES}
        value={measure}
        onChange={(chosen) => workspace.session.store.setState({ measure: chosen as Measure })}
      />
      {costs.slice(0, MAX_LISTED).map(({ name, cost }) => (
        <UnstyledButton
          key={name}
          className="cost-row figures"
          style={{ "--share": `${(100 * cost) / total}%` }}
          onClick={() => showLayer(workspace, joinPath(path, name))}
        >
          <span>{name}</span> <span>{MEASURES[measure].format(cost)}</span>{" "}
          <span>{percent(cost / total)}</span>
        </UnstyledButton>
      ))}
      {(rest.length > 0 || total === 0) && (
        <Text size="xs" c="dimmed" px={6} className="figures">
          {total === 0
            ? "No layer has any yet."
            : `${percent(sum(rest) / total)} in ${counted(rest.length, "other layer")}`}
        </Text>
      )}
    </Stack>
  );
}
