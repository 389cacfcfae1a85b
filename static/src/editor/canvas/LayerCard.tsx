import { Handle, type NodeProps, Position, useUpdateNodeInternals } from "@xyflow/react";
import { useEffect, useRef } from "react";
import type { Layer } from "../../document/graph";
import { formatValue } from "../../document/values";
import { counted, formatShape } from "../../shell/format";
import { Message } from "../../shell/Message";
import { FamilyIcon } from "../FamilyIcon";
import { toneOf, trainableCount } from "../report";
import type { LayerNode } from "./elements";

function caption(layer: Layer): string {
  const repeat = layer.repeat == null ? "" : ` ×${formatValue(layer.repeat)}`;
  const share = layer.share == null ? "" : `, shares ${formatValue(layer.share)}`;
  return `${layer.type}${repeat}${share}`;
}

export function LayerCard({ id, data }: NodeProps<LayerNode>) {
  const { layer, kind, findings, outputCount, isOutput } = data;
  const problem = findings.problems.find((found) => toneOf(found) === "error") ?? findings.problems[0];
  const parameters = trainableCount(findings);
  return (
    <div className="layer" data-tone={problem && toneOf(problem)}>
      {kind?.max_inputs !== 0 && <Handle type="target" position={Position.Top} />}
      <FamilyIcon family={kind?.family} />
      <span className="layer-name">
        {layer.name}
        {isOutput && <span className="layer-tag">output</span>}
      </span>
      <span className="layer-shape figures" data-unknown={!findings.shapes || undefined}>
        {findings.shapes?.map(formatShape).join(", ") ?? "?"}
      </span>
      <span className="layer-type">{caption(layer)}</span>
      <span className="layer-size figures">{parameters > 0 && counted(parameters, "param")}</span>
      <Outputs id={id} count={outputCount} />
      {problem && (
        <div role="note" className="problem layer-problem" data-tone={toneOf(problem)}>
          <span>
            <Message text={problem.message} />
          </span>
        </div>
      )}
    </div>
  );
}

function Outputs({ id, count }: { id: string; count: number }) {
  const remeasure = useUpdateNodeInternals();
  const measured = useRef(count);
  useEffect(() => {
    if (measured.current !== count) remeasure(id);
    measured.current = count;
  }, [id, count, remeasure]);
  return [...Array(count).keys()].map((output) => (
    <Handle
      key={output}
      id={String(output)}
      type="source"
      position={Position.Bottom}
      style={{ left: `${((output + 1) * 100) / (count + 1)}%` }}
    />
  ));
}
