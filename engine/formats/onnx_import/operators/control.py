"""Unrolls branches and loops whose course is fixed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from engine.formats.onnx_import.call import Call, axis_of, operator
from engine.formats.onnx_import.errors import DIFFERS_BY_ROW, MIXES_ROWS, STEERED_BY_VALUES, require
from engine.formats.onnx_import.operators.constants import spread
from engine.formats.onnx_import.operators.recurrent import check_unrolled
from engine.formats.onnx_import.operators.terms import Term
from engine.formats.onnx_import.steps import compact
from engine.formats.onnx_import.values import Known, Rows, Value, leader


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
    maximum = _decided(call.value()) if call.has(0) else None
    goes_on = call.value(1) if call.has(1) else Known(np.array(True))
    state, given = [call.value(which) for which in range(2, len(call.given))], list[list[Value]]()
    while (maximum is None or len(given) < maximum) and _decided(goes_on):
        check_unrolled(len(given) + 1)
        goes_on, *results = call.follow(
            call["body"], [Known(np.array(len(given), np.int64)), goes_on, *state]
        )
        state = results[: len(state)]
        given.append(results[len(state) :])
    require(call.has(1) or len(given) == maximum, "stops a counted loop early, where runtimes disagree")
    return [*state, *(_stacked(call, values) for values in zip(*given, strict=True))]


@operator("Scan")
def _scan(call: Call) -> list[Value]:
    if call.source.opset > 8:
        return _scanned(call, call.values(), call["scan_input_directions"])
    # Opset 8 scans each row of a batch apart, so its body sees one sample.
    require(not call.has(0), "has outputs past a sequence's end, where runtimes disagree")
    constants = (name for node in call.source.nodes if node.op == "Constant" for name in node.outputs)
    require({*call.node.captured} <= {*call.source.tensors, *constants}, MIXES_ROWS)
    given = [call.value(which) for which in range(1, len(call.given))]
    batch = leader(given).batch
    results = _scanned(call, [_sample(value, batch) for value in given], call["directions"])
    return [
        replace(y, link=y.at(None).link, shape=(batch, *y.shape), batch=batch, axis=0, outer=1)
        if isinstance(y, Rows)
        else Known(spread(y.array, [batch, *y.shape]))
        for y in results
    ]


def _sample(x: Value, batch: int) -> Value:
    require(x.shape[0] == batch, MIXES_ROWS)
    if isinstance(x, Rows):
        return replace(x.alone_at(0), shape=x.shape[1:], batch=1, axis=None)
    require((compact(x.array) == compact(x.array)[0]).all(), DIFFERS_BY_ROW)
    return replace(x, array=x.array[0, ...])


def _scanned(call: Call, values: list[Value], directions: list[int] | None) -> list[Value]:
    count = call["num_scan_inputs"]
    require(call["body"] and 0 < count <= len(values))
    state, sequences = values[:-count], []
    axes, ways = call["scan_input_axes"] or [0] * count, directions or [0] * count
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
