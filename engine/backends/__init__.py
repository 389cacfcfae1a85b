"""Finds the backend that a device name means. llvmlite and CuPy load on first use."""

import importlib.util
import platform
import re
from typing import Any

from engine.backends.base import Backend
from engine.backends.cuda.probe import Gpu, find_gpus
from engine.backends.numpy import NumpyBackend
from engine.errors import EngineError, show_value
from engine.kernels.dtypes import Precision
from engine.kernels.plan import Target

__all__ = ["backend_for", "devices"]


def devices() -> list[dict[str, Any]]:
    """Returns the devices that can train here."""
    backend = backend_for("cpu")
    note = "" if backend == "cpu" else " (slow: llvmlite is not installed)"
    found = [{"name": "cpu", "backend": backend, "description": f"{platform.machine()} processor{note}"}]
    found += [{"name": gpu.device, "backend": "cuda", "description": gpu.name} for gpu in find_gpus().found]
    return [device | {"precisions": precisions_of(device["name"])} for device in found]


def backend_for(device: str) -> str:
    """Returns the name of the backend that runs on `auto`, `cpu`, `cuda` or `cuda:N`."""
    if device == "auto":
        return backend_for("cuda" if find_gpus().found else "cpu")
    if device == "cpu":
        return "cpu" if importlib.util.find_spec("llvmlite") else "numpy"
    if not re.fullmatch(r"cuda(:[0-9]{1,3})?", device):
        raise EngineError(
            f"There is no device {show_value(device)}. Choose `auto`, `cpu`, `cuda` or `cuda:N`."
        )
    _gpu_for(device)
    return "cuda"


def host_target() -> Target:
    """Returns the target that the device `cpu` plans for."""
    if backend_for("cpu") == "numpy":
        return NumpyBackend().target
    from engine.backends.cpu.backend import CpuBackend

    return CpuBackend.target


def precisions_of(device: str) -> list[Precision]:
    return _gpu_for(device).precisions if backend_for(device) == "cuda" else ["fp32"]


def check_precision(device: str, precision: str) -> None:
    if precision != "fp32" and precision not in precisions_of(device):
        raise EngineError(
            f"The device `{device}` cannot train in {show_value(precision)}. Choose `fp32`, or an NVIDIA GPU "
            "of compute capability 8.0 or later for `tf32` and `bf16`."
        )


def open_backend(device: str | Backend, threads: int | None = None, precision: Precision = "fp32") -> Backend:
    """Returns a new backend for a device name, or the reference backend for `numpy`."""
    if isinstance(device, Backend):
        return device
    name = "numpy" if device == "numpy" else backend_for(device)
    check_precision("cpu" if device == "numpy" else device, precision)
    if name == "cpu":
        from engine.backends.cpu.backend import CpuBackend

        return CpuBackend(threads)
    if name == "cuda":
        from engine.backends.cuda.backend import CudaBackend

        return CudaBackend(_gpu_for(device).number, precision)
    return NumpyBackend()


def _gpu_for(device: str) -> Gpu:
    """Returns the GPU that `cuda:N` names, or the first usable one for `auto` and `cuda`."""
    gpus, number = find_gpus(), device.partition(":")[2]
    for gpu in gpus.found:
        if not number or gpu.number == int(number):
            return gpu
    usable = " or ".join(f"`{gpu.device}`" for gpu in gpus.found)
    reason = gpus.missing or f"this machine can train on {usable}. {gpus.problem or ''}".rstrip()
    raise EngineError(f"The GPU `{device}` cannot be used: {reason}")
