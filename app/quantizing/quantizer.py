"""Quantises an ONNX network to int8, each weight by the method that suits the operator that reads it.

An x86 processor without VNNI adds pairs of products in 16 bits, which overflow if both the weights and the
activations are large. So weights get 7 bits, unless they follow a ReLU, whose values are mostly near 0.
"""

import math
from collections.abc import Iterator
from pathlib import Path

import onnx
import onnxruntime
from onnx import GraphProto, ModelProto, numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization.quant_utils import add_pre_process_metadata

from app.quantizing.rounding import balanced
from app.quantizing.stored_weights import LEVELS, MIN_VALUES, store_as_int8
from engine.kernels.dtypes import Array

Feed = dict[str, Array]

_PRODUCTS = ("MatMul", "Gemm")
_BETWEEN_CONVOLUTIONS = ("Relu", "Clip", "Add", "Concat", "MaxPool")
_REDUCED_LEVELS = 64
_WEIGHTS = {"weight_type": quantization.QuantType.QInt8, "per_channel": True}


def folded(network: ModelProto, path: Path) -> ModelProto:
    """Returns the network with its weights as their operators read them, and batch norms folded in."""
    options = onnxruntime.SessionOptions()
    # Higher levels write operators that only onnxruntime has.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(
        network.SerializeToString(),
        options,
        ["CPUExecutionProvider"],
        disabled_optimizers=["MatMulAddFusion"],
    )
    model = onnx.load(path)
    add_pre_process_metadata(model)
    return model


def needs_calibration(network: ModelProto) -> bool:
    return bool(_convolutional(network.graph))


def quantized(model: ModelProto, calibration: Iterator[Feed], path: Path) -> ModelProto:
    """Returns a `folded` network in int8, with only standard operators. `path` is a scratch file."""
    if needs_calibration(model):
        _quantize_convolutions(model, calibration, path)
        model = onnx.load(path)
    large = _large_weights(model.graph)
    products = [node for node in model.graph.node if node.op_type in _PRODUCTS]
    if any(node.input[1] in large for node in products):
        small = [node.name for node in products if node.input[1] not in large]
        onnx.save(model, path)
        quantization.quantize_dynamic(
            path,
            path,
            op_types_to_quantize=["MatMul"],
            nodes_to_exclude=[*small, *(f"{name}_MatMul" for name in small)],  # It renames a Gemm so.
            reduce_range=True,
            **_WEIGHTS,
        )
        model = onnx.load(path)
    store_as_int8(model.graph)
    return model


def _quantize_convolutions(model: ModelProto, calibration: Iterator[Feed], path: Path) -> None:
    names, rectified = _convolutional(model.graph), _rectified(model.graph)
    convolutions = [node for node in model.graph.node if node.op_type == "Conv" and node.name in names]
    weights = {node.input[1] for node in convolutions}
    reduced = {node.input[1] for node in convolutions if node.input[0] not in rectified}
    for weight in (each for each in model.graph.initializer if each.name in weights):
        values = balanced(
            numpy_helper.to_array(weight), _REDUCED_LEVELS if weight.name in reduced else LEVELS
        )
        weight.CopyFrom(numpy_helper.from_array(values, weight.name))
    onnx.save(model, path)
    quantization.quantize_static(
        path,
        path,
        _Reader(calibration),
        quantization.QuantFormat.QDQ,
        nodes_to_quantize=names,
        op_types_to_quantize=["Conv", *_BETWEEN_CONVOLUTIONS],
        activation_type=quantization.QuantType.QUInt8,
        extra_options={
            "TensorQuantOverrides": {name: [{"axis": 0, "reduce_range": True}] for name in reduced}
        },
        **_WEIGHTS,
    )


class _Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, feeds: Iterator[Feed]) -> None:
        self._feeds = feeds

    def get_next(self) -> Feed | None:
        return next(self._feeds, None)


def _convolutional(graph: GraphProto) -> list[str]:
    """Returns the names of the nodes to quantise statically: convolutions, and what joins them.

    A convolution that no other weights follow gives the answers, for which 256 levels are too few.
    """
    hidden = set[str]()
    for node in reversed(graph.node):
        if node.op_type in ("Conv", "ConvTranspose", *_PRODUCTS) or not hidden.isdisjoint(node.output):
            hidden.update(node.input)
    weights, large = {each.name for each in graph.initializer}, _large_weights(graph)
    pooled = {node.output[0] for node in graph.node if node.op_type == "MaxPool"}
    names, values = [], set[str]()
    for node in graph.node:
        if node.op_type == "Conv" and node.input[0] in values:
            is_chosen = node.input[1] in weights
        elif node.op_type == "Conv":
            # A small one does not repay quantising its input. After a pooling in float32, onnxruntime would
            # move that step before the pooling, and then pool many times as slowly.
            is_chosen = node.input[1] in large and node.input[0] not in pooled
        else:
            operands = node.input[:1] if node.op_type == "Clip" else node.input
            is_chosen = node.op_type in _BETWEEN_CONVOLUTIONS and values.issuperset(operands)
        if is_chosen and node.output[0] in hidden:
            names.append(node.name)
            values.add(node.output[0])
    return names


def _rectified(graph: GraphProto) -> set[str]:
    """Returns the values that come from a ReLU."""
    rectified = set[str]()
    for node in graph.node:
        if node.op_type == "Relu" or (
            node.op_type in ("MaxPool", "Concat") and rectified.issuperset(node.input)
        ):
            rectified.add(node.output[0])
    return rectified


def _large_weights(graph: GraphProto) -> set[str]:
    return {each.name for each in graph.initializer if math.prod(each.dims) >= MIN_VALUES}
