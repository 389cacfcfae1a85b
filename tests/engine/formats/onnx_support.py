"""Importing an ONNX model, and running both it and what it became."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

from engine.document import setup
from engine.formats.onnx_import.file import parse, source_of
from engine.formats.onnx_import.sizes import import_at_any_size
from engine.train import Examples, Predictor
from tests.support.data import assert_within

TOLERANCE = 1e-4
onnxruntime.set_default_logger_severity(4)


def as_bytes(model):
    return model if isinstance(model, bytes) else model.SerializeToString()


def imported(model):
    return import_at_any_size(source_of(parse(as_bytes(model))))


def kinds(found):
    return " ".join(layer["type"] for layer in found.graph["layers"])


def ours(found, arrays, device="numpy", args=None):
    network = setup(found.graph, args).network
    network.set_states(found.weights)
    feeds = dict(zip(network.inputs, arrays, strict=True))
    return list(Predictor(network, device).run(Examples(feeds)).values())


def theirs(model, arrays):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(as_bytes(model), options)
    return session.run(
        None, {each.name: array for each, array in zip(session.get_inputs(), arrays, strict=True)}
    )


def assert_agrees(model, arrays, row_by_row=False, device="numpy"):
    """With onnxruntime. A file with a fixed batch of 1 is run there `row_by_row`."""
    found = imported(model)
    if row_by_row:
        rows = [theirs(model, [array[row : row + 1] for array in arrays]) for row in range(len(arrays[0]))]
        expected = [np.concatenate(parts) for parts in zip(*rows, strict=True)]
    else:
        expected = theirs(model, arrays)
    arrays = [array.astype(np.int64) if array.dtype == np.int32 else array for array in arrays]
    for value, wanted in zip(ours(found, arrays, device), expected, strict=True):
        assert value.shape == wanted.shape
        assert_within(value, wanted, TOLERANCE)
    return found


def written(signature, body, opset=18, **weights):
    """A model in ONNX's text syntax. A weight is an array, or a shape to fill with noise."""
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}]> g {signature} {{ {body} }}'
    )
    for name, given in weights.items():
        array = (
            noise(*given, seed=len(model.graph.initializer))
            if isinstance(given, tuple)
            else np.asarray(given)
        )
        array = array.astype(np.float32) if array.dtype == float else array
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


def noise(*shape, seed=100):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def with_constants(model, arrays):
    """A copy, in which the inputs that `arrays` names are stored in the file."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for name, array in arrays.items():
        is_stored = isinstance(array, onnx.TensorProto)
        copy.graph.initializer.append(array if is_stored else numpy_helper.from_array(np.asarray(array)))
        copy.graph.initializer[-1].name = name
    return copy
