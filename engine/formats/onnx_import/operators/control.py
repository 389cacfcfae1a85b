"""Branches and loops whose course is fixed. They are written out."""

from collections.abc import Sequence

import numpy as np

from engine.formats.onnx_import.call import Call, axis_of, operator
from engine.formats.onnx_import.faults import STEERED_BY_VALUES, require
from engine.formats.onnx_import.operators.recurrent import check_unrolled
from engine.formats.onnx_import.operators.terms import Term
from engine.formats.onnx_import.values import Known, Value


def _decided(value: Value) -> int:
    require(isinstance(value, Known), STEERED_BY_VALUES)
    assert isinstance(value, Known)
    return int(value.array.item())


def _stacked(call: Call, values: Sequence[Value], axis: int = 0) -> Value:
    first, *others = (Term(call, value).unsqueezed(axis) for value in values)
    return first.joined(axis, *others).value


@operator("If")
def _branch(call: Call) -> list[Value]:
    branches = call["else_branch"], call["then_branch"]
    require(all(branches))
    return call.follow(branches[bool(_decided(call.value()))], [])


@operator("Loop")
def _loop(call: Call) -> list[Value]:
    require(call["body"])
    most = _decided(call.value()) if call.has(0) else None
    goes_on = call.value(1) if call.has(1) else Known(np.array(True))
    state, given = [call.value(which) for which in range(2, len(call.given))], list[list[Value]]()
    while (most is None or len(given) < most) and _decided(goes_on):
        check_unrolled(len(given) + 1)
        goes_on, *results = call.follow(
            call["body"], [Known(np.array(len(given), np.int64)), goes_on, *state]
        )
        state = results[: len(state)]
        given.append(results[len(state) :])
    require(call.has(1) or len(given) == most, "stops a counted loop early, where runtimes disagree")
    return [*state, *(_stacked(call, values) for values in zip(*given, strict=True))]


@operator("Scan")
def _scan(call: Call) -> list[Value]:
    require(call.source.opset > 8, "has no matching layer before opset 9")
    count, values = call["num_scan_inputs"], call.values()
    require(call["body"] and 0 < count <= len(values))
    state, sequences = values[:-count], []
    axes, ways = (call[f"scan_input_{key}"] or [0] * count for key in ("axes", "directions"))
    for value, axis, backwards in zip(values[-count:], axes, ways, strict=True):
        sequence = Term(call, value).moved(axis_of(axis, len(value.shape)), 0)
        sequences.append(sequence.reversed(0) if backwards else sequence)
    (length,) = {sequence.shape[0] for sequence in sequences}
    check_unrolled(length)
    given = []
    for step in range(length):
        results = call.follow(call["body"], [*state, *(each.at(0, step).value for each in sequences)])
        state = results[: len(state)]
        given.append(results[len(state) :])
    axes, ways = (call[f"scan_output_{key}"] or [0] * len(given[0]) for key in ("axes", "directions"))
    outputs = zip(zip(*given, strict=True), axes, ways, strict=True)
    return [
        *state,
        *(_stacked(call, each[:: -1 if backwards else 1], axis) for each, axis, backwards in outputs),
    ]
