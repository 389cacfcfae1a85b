"""ONNX files to model documents and named weights."""

from pathlib import Path
from typing import Any

import numpy as np

from engine.formats.safetensors import write_safetensors
from engine.formats.tensors import StreamedTensor

__all__ = ["convert_onnx"]


def convert_onnx(path: Path, weights: Path) -> dict[str, Any]:
    """Gives the document, and writes its weights as safetensors. It reads no file but `path`."""
    # These load `onnx`, which the engine's own path does without.
    from engine.formats.onnx_import.file import read_file
    from engine.formats.onnx_import.sizes import import_at_any_size

    found = import_at_any_size(read_file(path.read_bytes()))
    tensors = (
        StreamedTensor(name, array.shape, array.dtype.name, map(np.ndarray.tobytes, [array]))
        for name, array in found.weights.items()
    )
    with weights.open("wb") as file:
        file.writelines(write_safetensors(tensors, {}))
    return found.graph
