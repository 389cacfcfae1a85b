"""Reads and writes files of named tensors: safetensors and npz. Nothing here ever unpickles."""

from engine.formats.npz import NpzFile, write_npy, write_npz
from engine.formats.safetensors import SafetensorsFile, write_safetensors
from engine.formats.tensors import StreamedTensor, TensorFile
from engine.formats.weights import is_onnx, open_weights

__all__ = [
    "NpzFile",
    "SafetensorsFile",
    "StreamedTensor",
    "TensorFile",
    "is_onnx",
    "open_weights",
    "write_npy",
    "write_npz",
    "write_safetensors",
]
