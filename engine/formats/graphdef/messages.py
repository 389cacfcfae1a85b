"""Declares for protobuf the parts of TensorFlow's messages that a graph uses, and converts tensors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from engine.errors import EngineError
from engine.kernels.dtypes import BOOL, FLOAT32, FLOAT64, INT32, INT64, UINT8, Array, DType

MAX_ELEMENTS = 2**28  # a few bytes of text can ask for a tensor of any size
_TYPE_NAMES = (
    "INVALID FLOAT DOUBLE INT32 UINT8 INT16 INT8 STRING COMPLEX64 INT64 BOOL QINT8 QUINT8 QINT32 "
    "BFLOAT16 QINT16 QUINT16 UINT16 COMPLEX128 HALF RESOURCE VARIANT UINT32 UINT64"
)
DATA_TYPES = {f"DT_{name}": number for number, name in enumerate(_TYPE_NAMES.split())}
# Each of our dtypes: its number, and the field that lists its values.
DTYPES: dict[DType, tuple[int, str]] = {
    FLOAT32: (1, "float_val"),
    FLOAT64: (2, "double_val"),
    INT32: (3, "int_val"),
    UINT8: (4, "int_val"),
    INT64: (9, "int64_val"),
    BOOL: (10, "bool_val"),
}
_VALUES = "s:bytes i:int64 f:float b:bool type:DataType shape:Shape tensor:Tensor func:Function"
# name:type, with a * where it repeats. Only text is read and written, so field numbers do not matter.
_MESSAGES = {
    "Dim": "size:int64 name:string",
    "Shape": "dim:Dim* unknown_rank:bool",
    "Tensor": "dtype:DataType tensor_shape:Shape version_number:int32 tensor_content:bytes half_val:int32* "
    "float_val:float* double_val:double* int_val:int32* string_val:bytes* scomplex_val:float* "
    "int64_val:int64* bool_val:bool* dcomplex_val:double* uint32_val:uint32* uint64_val:uint64*",
    "Function": "name:string attr:Entry*",
    "List": _VALUES.replace(" ", "* ") + "*",
    "Value": _VALUES + " list:List placeholder:string",
    "Entry": "key:string value:Value",
    "Node": "name:string op:string input:string* device:string attr:Entry*",
    "Versions": "producer:int32 min_consumer:int32 bad_consumers:int32*",
    "GraphDef": "node:Node* versions:Versions",
}


def _declare() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="graphdef.proto")
    data_type = file.enum_type.add(name="DataType")
    for name, number in DATA_TYPES.items():
        data_type.value.add(name=name, number=number)
        data_type.value.add(name=f"{name}_REF", number=number + 100)
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, declaration in enumerate(fields.split(), 1):
            key, kind = declaration.rstrip("*").split(":")
            field: Any = message.field.add(name=key, number=number)
            field.label = field.LABEL_REPEATED if declaration.endswith("*") else field.LABEL_OPTIONAL
            if kind[0].isupper():
                field.type_name = f".{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("GraphDef"))


GraphDef = _declare()


def parse(text: str) -> Any:
    try:
        return text_format.Parse(text, GraphDef(), allow_unknown_field=True)
    except (text_format.ParseError, RecursionError) as error:
        raise EngineError(f"This is not GraphDef text: {str(error)[:300]}") from None


def dtype_from(number: int) -> DType | None:
    return next((dtype for dtype, (known, _) in DTYPES.items() if known == number % 100), None)


def write_shape(message: Any, shape: Sequence[int] | None) -> None:
    message.SetInParent()
    if shape is None:
        message.unknown_rank = True
    for size in shape or ():
        message.dim.add(size=size)


def read_shape(message: Any) -> tuple[int, ...] | None:
    return None if message.unknown_rank else tuple(dim.size for dim in message.dim)


def write_tensor(message: Any, array: Array) -> None:
    message.dtype, field = DTYPES[array.dtype]
    write_shape(message.tensor_shape, array.shape)
    if array.size == 1:
        getattr(message, field).append(array.item())
    else:
        message.tensor_content = array.astype(array.dtype.newbyteorder("<")).tobytes()


def read_tensor(message: Any) -> Array | None:
    """Returns a message's array, or None for a dtype that the engine lacks."""
    dtype, shape = dtype_from(message.dtype), read_shape(message.tensor_shape)
    if dtype is None:
        return None
    if shape is None or min(shape, default=0) < 0 or math.prod(shape) > MAX_ELEMENTS:
        raise EngineError(f"A tensor needs a known shape of at most {MAX_ELEMENTS:,} values, not {shape}.")
    if message.tensor_content:
        return np.frombuffer(message.tensor_content, dtype.newbyteorder("<")).astype(dtype).reshape(shape)
    # The last value that is listed stands for all that follow it.
    listed = np.array(getattr(message, DTYPES[dtype][1]) or [0], dtype)
    array = np.full(math.prod(shape), listed[-1], dtype)
    array[: len(listed)] = listed
    return array.reshape(shape)
