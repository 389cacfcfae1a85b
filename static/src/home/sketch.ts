/** Reduces a graph to what tells it from others at a glance: its main layers, branches and shortcuts. */

import { findBlock, type Graph, inputsOf, outputLayers, parseReference, portsOf } from "../document/graph";
import { lossLayers } from "../document/loss";
import { typeOf } from "../document/scope";

export interface Mark {
  family: string;
  column: number;
  lane: number;
  inputs: Mark[];
}

const DRAWN_FAMILIES = ["Input", "Dense", "Convolution", "Pooling", "Sequence", "Merge"];

/** Returns a sketch, with blocks opened and a repeated layer drawn once. `families` has each layer type's family. */
export function sketchOf(document: Graph, families: Map<string, string>): Mark[] {
  const marks: Mark[] = [];

  function add(family: string, inputs: Mark[]): Mark {
    const column = Math.max(-1, ...inputs.map((input) => input.column)) + 1;
    let lane = inputs.length > 0 ? Math.min(...inputs.map((input) => input.lane)) : 0;
    while (marks.some((mark) => mark.column === column && mark.lane === lane)) lane += 1;
    const mark = { family, column, lane, inputs };
    marks.push(mark);
    return mark;
  }

  /** Returns the marks of the graph's outputs. `fed` has those that a block's Inputs stand for. */
  function draw(graph: Graph, fed?: Mark[][]): Mark[] {
    const ends = new Map(fed && portsOf(graph).map(({ name }, place) => [name, fed[place] ?? []]));
    const forLoss = lossLayers(graph);
    for (const layer of graph.layers.filter(({ name }) => !ends.has(name) && !forLoss.has(name))) {
      const inputs = inputsOf(graph, layer).map((input) => ends.get(parseReference(input).source) ?? []);
      const type = typeOf(graph, layer);
      const [body, family = ""] = [findBlock(document, type), families.get(type)];
      if (body) ends.set(layer.name, draw(body, inputs));
      else
        ends.set(layer.name, DRAWN_FAMILIES.includes(family) ? [add(family, inputs.flat())] : inputs.flat());
    }
    return outputLayers(graph).flatMap((name) => ends.get(name) ?? []);
  }

  draw(document);
  return marks;
}
