/** Edits links and outputs, without the mouse. */

import { connection } from "../../document/edits";
import {
  downstreamOf,
  findLayer,
  formatReference,
  type Layer,
  linksOf,
  outputsOf,
  parseReference,
  upstreamOf,
} from "../../document/graph";
import { positionOf } from "../../document/layout";
import { outputChoices } from "../catalogue";
import { pick } from "../commands/picking";
import type { Workspace } from "../workspace";

const ANY_INPUTS = { min_inputs: 1, max_inputs: null };

/** Links two layers, unless that would make a loop. `dot` counts only where the target's inputs differ. */
export function connect(
  { session, kinds }: Workspace,
  reference: string,
  target: string,
  dot?: number,
): void {
  const { body } = session.scope;
  const layer = findLayer(body, target);
  const kind = layer && kinds.of(layer);
  if (!layer || kind?.max_inputs === 0 || downstreamOf(body, target).has(parseReference(reference).source))
    return;
  session.edit(
    connection(body, reference, layer, kind ?? ANY_INPUTS, kind?.input_names.length ? dot : undefined),
  );
}

export function outputsToChoose({ kinds, check }: Workspace, layer: Layer) {
  return outputChoices(kinds.of(layer), layer, check.findings.get(layer.name)?.shapes?.length ?? 0);
}

/** Returns each way in which one layer can feed another. */
function ways(workspace: Workspace, source: Layer, target: Layer) {
  const kind = workspace.kinds.of(target);
  const dots = kind?.input_names.length ? kind.input_names : kind?.max_inputs === 0 ? [] : [""];
  return outputsToChoose(workspace, source).flatMap(({ value, label }) =>
    dots.map((name, dot) => ({
      from: label,
      to: name ? `${target.name} (${name})` : target.name,
      run: () => connect(workspace, value, target.name, dot),
    })),
  );
}

function nearestFirst(layers: Layer[], origin: Layer): Layer[] {
  const [x, y] = positionOf(origin);
  const distance = (layer: Layer) => Math.hypot(positionOf(layer)[0] - x, positionOf(layer)[1] - y);
  return layers.toSorted((a, b) => distance(a) - distance(b));
}

export function pickTarget(workspace: Workspace, source: Layer): void {
  const { body } = workspace.session.scope;
  const earlier = upstreamOf(body, source.name);
  const choices = nearestFirst(
    body.layers.filter(({ name }) => !earlier.has(name)),
    source,
  ).flatMap((target) =>
    ways(workspace, source, target).map(({ from, to, run }) => ({
      label: to,
      detail: `${target.type}, reading ${from}`,
      run,
    })),
  );
  pick({ title: `Connect ${source.name} to`, choices });
}

export function pickSource(workspace: Workspace, target: Layer): void {
  const { body } = workspace.session.scope;
  const later = downstreamOf(body, target.name);
  const choices = nearestFirst(
    body.layers.filter(({ name }) => !later.has(name)),
    target,
  ).flatMap((source) =>
    ways(workspace, source, target).map(({ from, to, run }) => ({
      label: from,
      detail: `${source.type}, feeding ${to}`,
      run,
    })),
  );
  pick({ title: `Feed ${target.name} from`, choices });
}

export function pickLinkToCut({ session }: Workspace, { name }: Layer): void {
  const choices = linksOf(session.scope.body)
    .filter(({ source, target }) => source === name || target === name)
    .map((link) => ({
      label: `${formatReference(link.source, link.output)} → ${link.target}`,
      run: () => session.edit({ kind: "remove", names: [], links: [link] }),
    }));
  pick({ title: `Disconnect ${name}`, choices });
}

export function toggleOutput({ session }: Workspace, { name }: Layer): void {
  const outputs = outputsOf(session.scope.body);
  const others = outputs.filter((output) => parseReference(output).source !== name);
  session.edit({ kind: "setOutputs", outputs: others.length < outputs.length ? others : [...outputs, name] });
}
