"""Serializes a model whose weights arrive in chunks. Protobuf's own writer needs two whole copies of them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
from onnx import GraphProto, ModelProto, TensorProto, helper

from engine.errors import EngineError
from engine.formats.tensors import StreamedTensor

MAX_BYTES = 2**31 - 1  # that protobuf reads


def serialized(model: ModelProto, weights: Sequence[StreamedTensor]) -> Iterator[bytes]:
    """Returns the model's bytes in chunks. The weights go last, since fields may come in any order."""
    graph = model.graph.SerializeToString()
    starts = [_start_of(tensor) for tensor in weights]
    size = len(graph) + sum(map(len, starts)) + sum(tensor.size for tensor in weights)
    model.ClearField("graph")
    head = model.SerializeToString() + _opening(ModelProto.GRAPH_FIELD_NUMBER, size)
    if len(head) + size > MAX_BYTES:
        raise EngineError(
            f"An ONNX file holds at most 2 GiB, and this model takes {size / 2**30:.1f} GiB. "
            "Download it for PyTorch instead."
        )
    parts: Iterable[Iterable[bytes]] = (
        chain([start], tensor.chunks) for start, tensor in zip(starts, weights, strict=True)
    )
    return chain([head, graph], chain.from_iterable(parts))


def _start_of(tensor: StreamedTensor) -> bytes:
    """Returns all of an initializer but its values."""
    dtype = helper.np_dtype_to_tensor_dtype(np.dtype(tensor.dtype))
    fields = TensorProto(name=tensor.name, dims=tensor.shape, data_type=dtype).SerializeToString()
    fields += _opening(TensorProto.RAW_DATA_FIELD_NUMBER, tensor.size)
    return _opening(GraphProto.INITIALIZER_FIELD_NUMBER, len(fields) + tensor.size) + fields


def _opening(field: int, size: int) -> bytes:
    """Returns the tag of a field of so many bytes, and that number in groups of seven bits."""
    groups = [size >> shift & 127 for shift in range(0, size.bit_length() or 1, 7)]
    return bytes([field << 3 | 2, *(group | 128 for group in groups[:-1]), groups[-1]])
