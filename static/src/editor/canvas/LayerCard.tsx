import { IconArrowsDiagonal, IconLink, IconSnowflake } from "@tabler/icons-react";
import { Handle, type HandleType, type NodeProps, Position } from "@xyflow/react";
import { memo, use } from "react";
import { NODE } from "../../document/layout";
import { titleOf } from "../../shell/format";
import { Message } from "../../shell/Message";
import { openBlock } from "../actions/grouping";
import { FamilyIcon } from "../FamilyIcon";
import { FixButton } from "../FixButton";
import { toneOf } from "../findings";
import { ToneIcon } from "../ToneIcon";
import { WorkspaceContext } from "../workspace";
import { HEALTH_FIGURES } from "./cardHealth";
import { type Card, dotX, type LayerNode } from "./cards";
import { fixOnCanvas, NOTE, type Note } from "./notes";

const THINNEST_BAR = 0.02;

export function LayerCard({ id, data }: NodeProps<LayerNode>) {
  return <CardContents name={id} card={data} />;
}

/** Draws a card's contents apart from the node, whose props change at every step of a drag. */
const CardContents = memo(function CardContents({ name, card }: { name: string; card: Card }) {
  const { note, owner, cardHealth, repeat } = card;
  const workspace = use(WorkspaceContext);
  return (
    <div
      className="layer"
      data-tone={note && toneOf(note.problem)}
      data-repeated={repeat !== undefined || undefined}
      data-shared={owner !== undefined || undefined}
      data-frozen={card.frozenState === "frozen" || undefined}
      data-changed={card.isChanged || undefined}
    >
      <Dots type="target" names={card.inputs} />
      <FamilyIcon family={card.family} />
      <div className="layer-row">
        <span className="layer-name" title={name}>
          {name}
        </span>
        {card.frozenState && (
          <span
            className="layer-tag accented"
            role="img"
            aria-label={card.frozenState}
            title={titleOf(card.frozenState)}
          >
            <IconSnowflake size={10} aria-hidden />
            {card.frozenState !== "frozen" && " ½"}
          </span>
        )}
        {card.loraRank !== undefined && (
          <span className="layer-tag accented" title={`Trains adapters of rank ${card.loraRank}`}>
            LoRA {card.loraRank}
          </span>
        )}
        {card.isOutput && <span className="layer-tag">output</span>}
        {card.isChanged && <span className="layer-tag accented">differs</span>}
        {note && !workspace && (
          <span className="layer-mark" title={note.problem.message.replaceAll("`", "")}>
            <ToneIcon tone={toneOf(note.problem)} />
          </span>
        )}
        <span className="layer-cost figures">{cardHealth ? card.type : card.cost}</span>
      </div>
      {cardHealth ? (
        <HealthRow figures={cardHealth} />
      ) : (
        <div className="layer-row">
          <span className="layer-type" title={card.type + card.settings}>
            {card.type}
            {repeat !== undefined && <b> ×{repeat} </b>}
            {card.settings}
          </span>
          {owner !== undefined && (
            <span className="layer-tag accented" title="Several layers use these weights">
              <IconLink size={10} aria-hidden /> {owner === name ? "shared" : `shares ${owner}`}
            </span>
          )}
          {card.isBlock && workspace && (
            <button
              type="button"
              className="layer-open nodrag"
              tabIndex={-1}
              aria-label={`Open ${name}`}
              onClick={(event) => {
                event.stopPropagation();
                openBlock(workspace, name);
              }}
            >
              Open <IconArrowsDiagonal size={11} aria-hidden />
            </button>
          )}
        </div>
      )}
      {card.bar >= THINNEST_BAR && !cardHealth && (
        <i className="layer-bar" style={{ scale: `${card.bar} 1` }} />
      )}
      <Dots type="source" names={card.outputs.map((output) => output.name)} />
      {card.outputs.map(({ name, shape }, index, { length }) => (
        <span
          key={name}
          className="layer-shape figures"
          data-unknown={!shape || undefined}
          style={{ left: dotX(index, length), maxWidth: length > 1 ? dotX(0, length) - 12 : undefined }}
        >
          {shape ?? "?"}
        </span>
      ))}
      {note && workspace && <ProblemNote {...note} />}
    </div>
  );
});

function HealthRow({ figures }: { figures: (string | null)[] }) {
  return (
    <div className="layer-health figures">
      {HEALTH_FIGURES.map(({ key, sign, title }, index) => (
        <span key={key} title={title}>
          {figures[index] && (
            <>
              <i>{sign}</i> {figures[index]}
            </>
          )}
        </span>
      ))}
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

/** Draws a dot for each name, labelled if there are several. */
function Dots({ type, names }: { type: HandleType; names: string[] }) {
  return [...names.keys()].map((index) => (
    <Handle
      key={index}
      id={String(index)}
      type={type}
      position={type === "source" ? Position.Bottom : Position.Top}
      style={{ left: dotX(index, names.length) }}
    >
      {names.length > 1 && <span className="port-name">{names[index]}</span>}
    </Handle>
  ));
}
