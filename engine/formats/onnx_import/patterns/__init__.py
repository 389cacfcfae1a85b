"""Finds the layers that an exporter took apart, and puts them together again."""

from collections import Counter
from collections.abc import Callable, Sequence

from engine.formats.onnx_import.patterns import activations, attention, choices, moves, norms, weights
from engine.formats.onnx_import.steps import Link, Step, attribute_to, in_order

# A rule gives what can stand for a step's first output. It is told how many layers read each link.
Rule = Callable[[Step, Counter[Link]], Link | None]
# A later round sees what an earlier one made, with its readers counted afresh.
ROUNDS: Sequence[Sequence[Rule]] = (
    (moves.fewer_moves, choices.choice, activations.activation, norms.over_last_axis, norms.in_groups),
    (moves.fewer_moves, weights.own_scale, weights.own_bias),
    (moves.fewer_moves, attention.attention, weights.stacked),
    (attention.encoder,),
)


def recognise(outputs: list[Link]) -> list[Link]:
    for rules in ROUNDS:
        steps = in_order(outputs)
        readers = Counter([*outputs, *(link for step in steps for link in step.inputs)])
        replaced: dict[Link, Link] = {}
        for step in steps:
            step.inputs = tuple(replaced.get(link, link) for link in step.inputs)
            if better := next(filter(None, (rule(step, readers) for rule in rules)), None):
                attribute_to(step.node, [better])
                for output in range(len(step.shapes)):
                    old, new = Link(step, output), Link(better.step, better.output + output)
                    replaced[old] = new
                    readers[new] += readers[old]
        outputs = [replaced.get(link, link) for link in outputs]
    return outputs
