"""Recognises a file of weights by its content, whatever its name."""

import re
from pathlib import Path

from engine.errors import EngineError
from engine.formats.npz import NpzFile
from engine.formats.safetensors import SafetensorsFile
from engine.formats.tensors import TensorFile

# A bare pickle of protocol 2 to 5, or the zip that torch.save wraps around one.
_PICKLE = re.compile(rb"\x80[\x02-\x05]|PK\x03\x04.*data\.pkl", re.DOTALL)

_PICKLE_ADVICE = """This file is a Python pickle, as torch.save writes. Opening one can run any code, so it \
is never loaded. Convert it where you trust it:
import torch, safetensors.torch
safetensors.torch.save_file(torch.load("model.pt", weights_only=True), "model.safetensors")"""


def open_weights(path: Path) -> TensorFile:
    """Opens a safetensors or npz file."""
    with path.open("rb") as file:
        start = file.read(512)
    # Safetensors goes first: the header length that it starts with can look like a pickle's first bytes.
    if _is_safetensors(start):
        return SafetensorsFile(path)
    if _PICKLE.match(start):
        raise EngineError(_PICKLE_ADVICE)
    if start.startswith(b"PK"):
        return NpzFile(path)
    advice = "If it is an ONNX file, import it as a model." if is_onnx(path) else "Nor is it an ONNX model."
    raise EngineError(f"This is neither a safetensors file nor an npz file. {advice}")


def is_onnx(path: Path) -> bool:
    """Returns whether a file is ONNX, which has no signature but starts with the tag of `ir_version`."""
    with path.open("rb") as file:
        start = file.read(9)
    return start.startswith(b"\x08") and not _is_safetensors(start)


def _is_safetensors(start: bytes) -> bool:
    return start[4:9] == b"\0\0\0\0{"
