"""Finds the GPUs, or what stands in the way of using one."""

import ctypes
import functools
import sys
from dataclasses import dataclass
from importlib.util import find_spec

from engine.kernels.dtypes import Precision

FIRST_WITH_BF16 = (8, 0)  # the compute capability of Ampere, which also brought tf32


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: tuple[int, int]

    @property
    def precisions(self) -> list[Precision]:
        return ["fp32", "tf32", "bf16"] if self.capability >= FIRST_WITH_BF16 else ["fp32"]


@dataclass(frozen=True)
class Gpus:
    found: tuple[Gpu, ...] = ()
    missing: str = ""


@functools.cache
def find_gpus() -> Gpus:
    if not (version := driver_version()):
        return Gpus(missing="no NVIDIA driver was found. Install one, and check it with `nvidia-smi`.")
    if find_spec("cupy") is None:
        return Gpus(
            missing=f"CuPy is not installed. Install Layersmith with the extra `cuda{min(version[0], 13)}`."
        )
    try:
        from cupy.cuda import runtime

        properties = [runtime.getDeviceProperties(number) for number in range(runtime.getDeviceCount())]
    except (ImportError, RuntimeError) as error:
        return Gpus(
            missing=f"CuPy finds no device that it can use ({error}). The driver is for CUDA {version[0]}: "
            "check that the extra `cuda12` or `cuda13` fits it, and that `nvidia-smi` lists a GPU."
        )
    return Gpus(tuple(Gpu(p["name"].decode(), (p["major"], p["minor"])) for p in properties))


def driver_version() -> tuple[int, int] | None:
    """The newest CUDA that the driver runs. Asked first, because importing CuPy costs time and memory."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000, version.value % 1000 // 10
