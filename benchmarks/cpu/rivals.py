"""Each peer in a process of its own, as some of its settings must be chosen before it starts."""

import itertools
import multiprocessing
import os
import subprocess
import time
import timeit
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from enum import StrEnum
from pathlib import Path
from typing import Any, TypeVar
from unittest.mock import patch

import numpy as np

from benchmarks.cpu.cases import CASES, MODELS

T = TypeVar("T")

# Of PyTorch's own kernels, oneDNN, MKL and NumPy's BLAS. XLA's library has no such setting.
AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
}
# glibc then keeps freed tensors, and so spares each step its page faults.
_KEPT_MEMORY = {
    "MALLOC_TRIM_THRESHOLD_": str(2**32),
    "MALLOC_MMAP_THRESHOLD_": str(2**32),
    "MALLOC_TOP_PAD_": str(2**26),
}
# MKL runs at under half its speed on a processor that it knows to be AMD's.
_AS_INTEL = """
int mkl_serv_intel_cpu_true(void) { return 1; }
int mkl_serv_intel_cpu(void) { return 1; }
int mkl_serv_cpuiszen(void) { return 0; }
"""


class Kind(StrEnum):
    stock = "stock"
    tuned = "tuned"
    compiled = "compiled"
    jax = "jax"

    @property
    def heading(self) -> str:
        return {Kind.compiled: "torch.compile", Kind.jax: "JAX"}.get(self, f"PyTorch {self}")

    def trains(self, name: str, *, avx2: bool) -> bool:
        """Returns whether this peer can run a workload. JAX's models are written out one by one."""
        return self is not Kind.jax or (name in MODELS and not avx2)


class Rival:
    def __init__(self, kind: Kind, env: Mapping[str, str], scratch: Path) -> None:
        self.kind = kind
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        with patch.dict(os.environ, {} if kind is Kind.stock else _tuning(scratch)):
            for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # Some machines set them, to BLAS's cost.
                os.environ.pop(name, None)
            os.environ.update(env)
            self.pid = self.call(os.getpid)

    def load(self, name: str) -> None:
        self.call(_load, name, self.kind)

    def train_for(self, seconds: float) -> float:
        """Gives the seconds that a step took."""
        return self.call(_train_for, seconds)

    def sgemm_rate(self) -> float:
        return self.call(_sgemm_rate)

    def close(self) -> None:
        self._pool.shutdown()

    def call(self, function: Callable[..., T], *args: Any) -> T:
        return self._pool.submit(function, *args).result()


def _tuning(scratch: Path) -> dict[str, str]:
    if "AuthenticAMD" not in Path("/proc/cpuinfo").read_text():
        return _KEPT_MEMORY
    if not (library := scratch / "as_intel.so").exists():
        command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", str(library)]
        subprocess.run(command, input=_AS_INTEL, text=True, check=True)
    return {**_KEPT_MEMORY, "LD_PRELOAD": str(library)}


# The rest runs in the rival's process.

_loaded: dict[str, Any] = {}


def _load(name: str, kind: Kind) -> None:
    _loaded.clear()
    if kind is Kind.jax:
        from benchmarks.cpu.jax_peer import steps_of

        _loaded["steps"] = steps_of(name)
    else:
        from benchmarks.peer import Peer, exported_module

        case = CASES[name]
        inputs, targets = case.data(case.network(), case.steps_per_epoch * case.batch_size)
        model = exported_module(case.graph, case.binding)
        peer = Peer(model, list(inputs.values()), targets, case.batch_size, compiled=kind is Kind.compiled)
        _loaded["steps"] = (1 for _ in peer.steps())
    next(_loaded["steps"])


def _train_for(seconds: float) -> float:
    start = time.perf_counter()
    for count in itertools.accumulate(_loaded["steps"]):
        if (taken := time.perf_counter() - start) >= seconds:
            return float(taken / count)
    raise AssertionError("the steps never end")


def _sgemm_rate() -> float:
    """The most FLOP/s that PyTorch's or NumPy's BLAS reaches on square matrices."""
    import torch

    def rate(product: Callable[..., Any], matrix: Any, out: Any) -> float:
        times = timeit.repeat(lambda: product(matrix, matrix, out=out), number=1, repeat=6)
        return 2 * len(matrix) * len(matrix) ** 2 / min(times)

    pairs = [np.ones((2, side, side), np.float32) for side in (1000, 2000)]
    theirs = [rate(torch.mm, *torch.from_numpy(pair)) for pair in pairs]
    return max(*theirs, *(rate(np.matmul, *pair) for pair in pairs))
