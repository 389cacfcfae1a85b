import { Handle, type HandleType, type NodeProps, Position, useUpdateNodeInternals } from "@xyflow/react";
import { useEffect, useRef } from "react";
import type { Layer } from "../../document/graph";
import { NODE } from "../../document/layout";
import { formatValue } from "../../document/values";
import { counted, formatShape } from "../../shell/format";
import { Message } from "../../shell/Message";
import { FamilyIcon } from "../FamilyIcon";
import { FixButton } from "../FixButton";
import { toneOf, trainableCount } from "../report";
import { ToneIcon } from "../ToneIcon";
import type { LayerNode } from "./elements";
import { fixOnCanvas, NOTE, type Note } from "./notes";

function caption(layer: Layer): string {
  const repeat = layer.repeat == null ? "" : ` ×${formatValue(layer.repeat)}`;
  const share = layer.share == null ? "" : `, shares ${formatValue(layer.share)}`;
  return `${layer.type}${repeat}${share}`;
}

export function LayerCard({ id, data }: NodeProps<LayerNode>) {
  const { layer, kind, findings, inputs, outputs, note, isOutput } = data;
  const parameters = trainableCount(findings);
  return (
    <div className="layer" data-tone={note && toneOf(note.problem)}>
      {kind?.max_inputs !== 0 && <Dots id={id} type="target" names={inputs} />}
      <FamilyIcon family={kind?.family} />
      <span className="layer-name" title={layer.name}>
        {layer.name}
        {isOutput && <span className="layer-tag">output</span>}
      </span>
      <span className="layer-shape figures" data-unknown={!findings.shapes || undefined}>
        {findings.shapes?.map(formatShape).join(", ") ?? "?"}
      </span>
      <span className="layer-type" title={caption(layer)}>
        {caption(layer)}
      </span>
      <span className="layer-size figures">{parameters > 0 && counted(parameters, "param")}</span>
      <Dots id={id} type="source" names={outputs} />
      {note && <ProblemNote {...note} />}
    </div>
  );
}

function ProblemNote({ problem, offset }: Note) {
  const fix = fixOnCanvas(problem);
  // A note is held by the corner nearest to its layer, since it may be smaller than the room kept for it.
  const level = offset.y < 0 ? { bottom: 0 } : { top: offset.y };
  const side = offset.x < 0 ? { right: NODE.width - offset.x - NOTE.width } : { left: offset.x };
  return (
    <div
      role="note"
      className="problem layer-problem"
      data-tone={toneOf(problem)}
      style={{ ...side, ...level, maxWidth: NOTE.width }}
    >
      <ToneIcon tone={toneOf(problem)} />
      <Message text={problem.message} />
      {fix && <FixButton fix={fix} />}
    </div>
  );
}

/** A dot for each name, labelled if there are several, and one dot for none. */
function Dots({ id, type, names }: { id: string; type: HandleType; names: string[] }) {
  const count = Math.max(1, names.length);
  const remeasure = useUpdateNodeInternals();
  const measured = useRef(count);
  useEffect(() => {
    if (measured.current !== count) remeasure(id);
    measured.current = count;
  }, [id, count, remeasure]);
  return [...Array(count).keys()].map((index) => (
    <Handle
      key={index}
      id={String(index)}
      type={type}
      position={type === "source" ? Position.Bottom : Position.Top}
      style={{ left: `${((index + 1) * 100) / (count + 1)}%` }}
    >
      {count > 1 && <span className="port-name">{names[index]}</span>}
    </Handle>
  ));
}
