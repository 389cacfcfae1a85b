"""The backends, and which of them a device name means. llvmlite and CuPy load on first use."""

import importlib.util
import platform
import re

from engine.backends.base import Backend
from engine.backends.cuda.probe import find_gpus
from engine.backends.numpy import NumpyBackend
from engine.errors import EngineError, show_value

__all__ = ["backend_for", "devices"]


def devices() -> list[dict[str, str]]:
    """The devices that can train here."""
    backend = backend_for("cpu")
    note = "" if backend == "cpu" else " (slow: llvmlite is not installed)"
    found = [{"name": "cpu", "backend": backend, "description": f"{platform.machine()} processor{note}"}]
    for number, name in enumerate(find_gpus().names):
        found.append({"name": f"cuda:{number}", "backend": "cuda", "description": name})
    return found


def backend_for(device: str) -> str:
    """The name of the backend that runs on `auto`, `cpu`, `cuda` or `cuda:N`."""
    if device == "auto":
        return backend_for("cuda" if find_gpus().names else "cpu")
    if device == "cpu":
        return "cpu" if importlib.util.find_spec("llvmlite") else "numpy"
    if not re.fullmatch(r"cuda(:[0-9]{1,3})?", device):
        raise EngineError(
            f"There is no device {show_value(device)}. Choose `auto`, `cpu`, `cuda` or `cuda:N`."
        )
    gpus = find_gpus()
    if _gpu_number(device) >= len(gpus.names):
        reason = gpus.missing or f"this machine has {len(gpus.names)}, numbered from 0."
        raise EngineError(f"The GPU `{device}` cannot be used: {reason}")
    return "cuda"


def open_backend(device: str | Backend, threads: int | None = None) -> Backend:
    """Besides the devices, `numpy` names the reference."""
    if isinstance(device, Backend):
        return device
    name = "numpy" if device == "numpy" else backend_for(device)
    if name == "cpu":
        from engine.backends.cpu.backend import CpuBackend

        return CpuBackend(threads)
    if name == "cuda":
        from engine.backends.cuda.backend import CudaBackend
        from engine.backends.cuda.driver import CupyDriver

        return CudaBackend(CupyDriver(_gpu_number(device)))
    return NumpyBackend()


def _gpu_number(device: str) -> int:
    return int(device.partition(":")[2] or 0)
