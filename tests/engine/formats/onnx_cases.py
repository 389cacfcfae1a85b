"""ONNX's own node cases, each imported and compared with its expected outputs.

`python -m tests.engine.formats.onnx_cases` prints the counts.
"""

import warnings
from collections import Counter, defaultdict

import numpy as np
from onnx import TensorProto
from onnx.backend.test.loader import load_model_tests

from engine.errors import EngineError
from engine.formats.onnx_import import errors
from engine.formats.onnx_import.converting import INPUT_TYPES
from tests.engine.formats.onnx_support import TOLERANCE, imported, ours, with_constants

RIGHT = "imported, and right"
OTHER_TYPES = "has a type that layers lack"
NOT_TENSORS = "has sequences, optional values or text"
OLD = "is of an opset before 7"
QUANTISED = "quantises, packs or reads a type's bits"
OPTIMIZER = "is an optimizer's step"
RANDOM = "draws random numbers"
SHAPED = "has a shape that depends on values"
STEERED = "has control flow that depends on values"
NO_SAMPLES = "has a scalar input, a tensor with no values or an output that needs no data"
ACROSS_ROWS = "works across the first axis"
DISPUTED = "has a result that runtimes disagree on"
# The reason for a case, by words in the refusal of any of its forms. The first that is found counts.
REASONS = {
    NOT_TENSORS: [errors.NOT_TENSORS, "of type sequence or optional", "of type object"],
    QUANTISED: [errors.QUANTISED],
    OPTIMIZER: [errors.OPTIMIZER],
    RANDOM: [errors.RANDOM],
    OTHER_TYPES: ["is float32 or int64", "layers take float32", "has a constant of"],
    OLD: ["can be read. Export it again"],
    SHAPED: [errors.SHAPED_BY_VALUES, "(ConstantOfShape) needs a constant"],
    NO_SAMPLES: ["has no batch axis.", errors.EMPTY, "that its outputs depend on", "does not depend on the"],
    STEERED: [errors.STEERED_BY_VALUES],
    DISPUTED: ["where runtimes disagree"],
    ACROSS_ROWS: [errors.MIXES_ROWS, errors.COUNTS_ACROSS_ROWS, errors.DIFFERS_BY_ROW, "as its first axis"],
}
# The ops that may be refused for each reason. A case of an op's expansion into others goes by that op.
# OTHER_TYPES has no list, since any op can be given another type. `is_excused` looks for that type instead.
EXCUSED = {
    ACROSS_ROWS: """ArgMax ArgMin BatchNormalization CenterCropPad Compress Concat CumProd CumSum Det Expand
        Flatten Gather GatherElements GatherND Gemm Hardmax LayerNormalization LogCumSumExp LogSoftmax
        LpNormalization MatMul MeanVarianceNormalization NegativeLogLikelihoodLoss Pack Pad RMSNormalization
        ReduceL1 ReduceL2 ReduceLogSum ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare
        Reshape ReverseSequence Scan Scatter ScatterElements ScatterND Slice Softmax SoftmaxCrossEntropyLoss
        Split TfIdfVectorizer Tile TopK Transpose Trilu Unpack Unsqueeze""",
    NO_SAMPLES: """BlackmanWindow CausalConvWithState Constant Expm1 EyeLike Gemm GroupedMatMul HammingWindow
        HannWindow If Log1p LogCumSumExp LogSoftmax Loop MelWeightMatrix OptionalHasElement Pack Pad Range
        ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMin ReduceProd ReduceSum
        ReduceSumSquare Reshape Scan Shape Size Slice Split Trilu Unpack""",
    QUANTISED: """BitCast ConvInteger DequantizeLinear DequantizePacked DynamicQuantizeLinear MatMulInteger
        Pack QLinearConv QLinearMatMul QuantizeLinear Unpack""",
    NOT_TENSORS: """Equal Identity LabelEncoder Loop OptionalGetElement OptionalHasElement RegexFullMatch
        SequenceInsert SequenceMap SplitToSequence StringConcat StringNormalizer StringSplit""",
    SHAPED: "Compress ConstantOfShape ImageDecoder NonMaxSuppression NonZero Unique",
    RANDOM: "Bernoulli Dropout",
    OPTIMIZER: "Adagrad Adam Momentum",
    DISPUTED: "AveragePool Resize",
    OLD: "Not",
}
# Their expected values were typed in with four digits.
ROUNDED = {
    "test_averagepool_2d_ceil_last_window_starts_on_pad",
    "test_gridsample_bicubic",
    "test_roialign_aligned_false",
    "test_roialign_aligned_true",
}
OWN_TYPES = {TensorProto.FLOAT, TensorProto.INT64, TensorProto.INT32, TensorProto.BOOL}
RECURRENT = ("RNN", "LSTM", "GRU")


def node_cases():
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return load_model_tests(kind="node")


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
        lambda array: array.dtype.name in INPUT_TYPES and array.ndim >= given[0].ndim,
        lambda array: True,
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


def port_types(case):
    return {port.type.tensor_type.elem_type for port in (*case.model.graph.input, *case.model.graph.output)}


def outcome(case):
    """Fails if any form imports and is wrong."""
    refusals, is_right = "", False
    for model, arrays in forms(case):
        try:
            found = imported(model)
        except EngineError as error:
            refusals += f"{error}\n"
        else:
            assert_right(case, found, arrays)
            is_right = True
    reasons = (reason for reason, phrases in REASONS.items() if any(each in refusals for each in phrases))
    return RIGHT if is_right else next(reasons, refusals)


def ops_of(cases):
    """By the name of each case."""
    own = {case.name: case.model.graph.node[-1].op_type for case in cases}
    return {name: own.get(name.partition("_expanded")[0], op) for name, op in own.items()}


def is_excused(case, op, reason):
    if reason != OTHER_TYPES:
        return reason == RIGHT or op in EXCUSED.get(reason, "").split()
    casts = {each.i for node in case.model.graph.node for each in node.attribute if each.name == "to"}
    return not (casts - {TensorProto.DOUBLE}) | port_types(case) <= OWN_TYPES


if __name__ == "__main__":
    every, counts = node_cases(), defaultdict(Counter)
    for each, name in zip(every, ops_of(every).values(), strict=True):
        counts[outcome(each)][name] += 1
    for why, by_op in sorted(counts.items(), key=lambda pair: -pair[1].total()):
        listed = ", ".join(f"{op} {count}" for op, count in sorted(by_op.items())) if why in EXCUSED else ""
        print(f"{by_op.total():5} {why}{': ' * bool(listed)}{listed}")
