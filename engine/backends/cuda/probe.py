"""Finds the GPUs, or what stands in the way of using one."""

import ctypes
import functools
import importlib.util
import sys
from dataclasses import dataclass


@dataclass(frozen=True)
class Gpus:
    names: tuple[str, ...] = ()
    missing: str = ""


@functools.cache
def find_gpus() -> Gpus:
    if importlib.util.find_spec("cupy") is None:
        return Gpus(missing="CuPy is not installed. Install Layersmith with the extra `cuda12` or `cuda13`.")
    if not _has_driver():
        return Gpus(missing="no NVIDIA driver was found. Install one, and check it with `nvidia-smi`.")
    try:
        from cupy.cuda import runtime

        count = runtime.getDeviceCount()
        return Gpus(tuple(runtime.getDeviceProperties(number)["name"].decode() for number in range(count)))
    except (ImportError, RuntimeError) as error:
        return Gpus(missing=f"CuPy finds no device that it can use ({error}).")


def _has_driver() -> bool:
    """Asked first because importing CuPy costs every worker time and memory."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True
