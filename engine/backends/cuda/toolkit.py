"""Loads NVIDIA's libraries, each when it is first needed."""

import ctypes
import importlib
import sys
from functools import cached_property
from typing import Any

DRIVER_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"


class LibraryError(Exception):
    """A library is missing, or will not do what it was asked."""


class Toolkit:
    @cached_property
    def cupy(self) -> Any:
        return importlib.import_module("cupy")

    @cached_property
    def driver(self) -> Any:
        return ctypes.CDLL(DRIVER_LIBRARY)

    @cached_property
    def cublaslt(self) -> Any:
        """Returns cuBLASLt through ctypes, since CuPy refuses to call cuBLAS while a graph is captured."""
        return ctypes.CDLL(_load("cublasLt"))

    @cached_property
    def nccl(self) -> Any:
        _load("nccl")
        return importlib.import_module("cupy.cuda.nccl")

    @cached_property
    def cudnn(self) -> Any:
        # The frontend opens these by their bare names, which finds a wheel's copy only once it is loaded.
        for name in ("cudart", "nvrtc", "cublasLt", "cudnn"):
            _load(name)
        try:
            return importlib.import_module("cudnn")
        except ImportError as error:
            raise LibraryError(f"nvidia-cudnn-frontend is not installed ({error})") from error


def _load(name: str) -> str:
    from cuda import pathfinder

    try:
        return str(pathfinder.load_nvidia_dynamic_lib(name).abs_path)
    except (RuntimeError, OSError) as error:
        raise LibraryError(f"the library {name} was not found") from error
