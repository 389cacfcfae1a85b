"""ONNX's own node cases, each imported and compared with its expected outputs.

`python -m tests.engine.formats.onnx_cases` prints the counts.
"""

import warnings
from collections import Counter

import numpy as np
from onnx.backend.test.loader import load_model_tests

from engine.errors import EngineError
from engine.formats.onnx_import import faults
from tests.engine.formats.onnx_support import TOLERANCE, imported, ours, with_constants

RIGHT = "imported, and right"
ACROSS_ROWS = "works across the first axis"
NO_SAMPLES = "has a scalar input, a tensor with no values or no data at all"
OTHER_TYPES = "takes or gives another type than float32"
NO_LAYER = "uses an op, or a form of one, that no layer computes"
DISPUTED = "has a result that runtimes disagree on"
# The reason for a case, by words in its refusal. The first that is found counts.
REASONS = {
    faults.NO_LAYER: NO_LAYER,
    faults.MIXES_ROWS: ACROSS_ROWS,
    faults.DIFFERS_BY_ROW: ACROSS_ROWS,
    "does not have the batch as its first axis": ACROSS_ROWS,
    "has no batch axis": NO_SAMPLES,
    faults.EMPTY: NO_SAMPLES,
    "has no input that its outputs depend on": NO_SAMPLES,
    "draws random numbers in prediction": "draws random numbers",
    "gives float64": OTHER_TYPES,
    "has a length for each row": NO_LAYER,
    "has an exponent that is not one fixed number": NO_LAYER,
    "where runtimes disagree": DISPUTED,
}
EXPLAINED = {RIGHT, *REASONS.values()}
# Their expected values were typed in with four digits.
ROUNDED = {"test_averagepool_2d_ceil_last_window_starts_on_pad"}
RECURRENT = ("RNN", "LSTM", "GRU")


def node_cases():
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return load_model_tests(kind="node")


def is_float32(case):
    """Its first input and all its outputs."""
    given, expected = case.data_sets[0]
    return bool(given) and all(
        isinstance(each, np.ndarray | np.generic) and each.dtype == np.float32
        for each in (given[0], *expected)
    )


def forms(case):
    """A case has all its operands as inputs. The first is the data, and the others may be data or weights."""
    graph, given = case.model.graph, case.data_sets[0][0]
    arrays = {port.name: array for port, array in zip(graph.input, given, strict=True)}
    others = dict(list(arrays.items())[1:])
    if not all(isinstance(each, np.ndarray | np.generic) for each in arrays.values()):
        yield case.model, arrays
        return
    yield with_constants(case.model, others), arrays
    if graph.node[0].op_type in RECURRENT:
        return
    seen = [others.keys()]
    for is_data in (
        lambda array: array.dtype == np.float32 and array.ndim == given[0].ndim,
        lambda array: array.dtype in (np.float32, bool) and array.ndim >= given[0].ndim,
    ):
        stored = {
            name: array
            for name, array in others.items()
            if not is_data(array) or array.shape[:1] != given[0].shape[:1]
        }
        if stored.keys() not in seen:
            seen.append(stored.keys())
            yield with_constants(case.model, stored), arrays


def assert_right(case, found, arrays):
    graph, expected = case.model.graph, case.data_sets[0][1]
    given = [arrays[layer["name"]] for layer in found.graph["layers"] if layer["type"] == "Input"]
    node = graph.node[0]
    if node.op_type in RECURRENT and not any(each.name == "layout" for each in node.attribute):
        given, expected = [given[0].swapaxes(0, 1)], [np.moveaxis(each, -2, 0) for each in expected]
    given = [each.astype(np.int64 if each.dtype.kind in "iu" else np.float32) for each in given]
    with np.errstate(all="ignore"):
        values = ours(found, given)
    rtol = case.rtol if case.name in ROUNDED else TOLERANCE
    for value, wanted in zip(values, expected, strict=True):
        # With a batch of 1, an output that has lost its first axis gets it back.
        assert value.shape in (wanted.shape, (1, *wanted.shape)), case.name
        np.testing.assert_allclose(value.reshape(wanted.shape), wanted, rtol, 1e-5, err_msg=case.name)


def outcome(case):
    """Fails if any form imports and is wrong. A refusal is that of the form with the most data."""
    refusal, is_right = "", False
    for model, arrays in forms(case):
        try:
            found = imported(model)
        except EngineError as error:
            refusal = str(error)
        else:
            assert_right(case, found, arrays)
            is_right = True
    if is_right:
        return RIGHT
    if not is_float32(case):
        return OTHER_TYPES
    return next((reason for words, reason in REASONS.items() if words in refusal), refusal)


if __name__ == "__main__":
    for reason, count in Counter(map(outcome, node_cases())).most_common():
        print(f"{count:5} {reason}")
