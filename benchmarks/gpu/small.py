"""Checks at small, odd sizes, with every product and convolution sent to the libraries."""

from contextlib import closing
from functools import partial
from typing import Any

from benchmarks.gpu.runner import Result
from engine.backends import open_backend
from engine.backends.base import Backend
from engine.backends.cuda.backend import CudaBackend
from engine.backends.mesh import Mesh, listen, new_secret
from engine.checks import check_kernels, check_repeats, check_training
from engine.checks.comparison import require_no_fallback, with_libraries_for_all, worst_difference
from engine.checks.training import after_small_steps, reduced
from engine.kernels.dtypes import Precision
from engine.train.replica import Replica


def _backend(device: str, precision: Precision = "fp32") -> Backend:
    return with_libraries_for_all(open_backend(device, precision=precision))


def check_kernel_kind(name: str, device: str) -> Result:
    return {
        "generated": check_kernels(name, open_backend(device)),
        "libraries": check_kernels(name, _backend(device)),
    }


def check_template(graph: Any, device: str, precision: Precision = "fp32") -> Result:
    return check_training(reduced(graph), _backend(device, precision))


def check_replay(graph: Any, device: str) -> Result:
    plain = _backend(device)
    if isinstance(plain, CudaBackend):
        plain.captures = False
    return check_repeats(reduced(graph), _backend(device), lambda: plain, stop=5)


def check_resume(graph: Any, device: str) -> Result:
    return check_repeats(reduced(graph), _backend(device), partial(_backend, device), stop=2)


def check_replica(graph: Any, device: str) -> Result:
    """Compares a group of one, which is all that NCCL allows on one GPU, with a plain trainer."""
    listener, backends = listen("127.0.0.1"), [_backend(device), _backend(device)]
    with closing(Mesh(0, [listener.getsockname()], listener, new_secret())) as mesh:
        weights, change = after_small_steps(reduced(graph), backends[0], kind=partial(Replica, mesh))
    wanted, wanted_change = after_small_steps(reduced(graph), backends[1])
    for backend in backends:
        require_no_fallback(backend)
    return {
        "change": worst_difference({"the change": change}, {"the change": wanted_change}, 1e-2),
        "difference": worst_difference(weights, wanted, 1e-3),
    }
