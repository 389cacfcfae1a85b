"""Checks CUDA sources under a preloaded AddressSanitizer: `kinds`, `kernels`, `overrun` or a template."""

import os
import sys
from functools import partial

from benchmarks.gpu_checklist import TEMPLATES
from engine.backends.cuda.backend import CudaBackend
from engine.checks import KERNEL_CASES, check_kernels, check_training
from engine.checks.training import reduced
from tests.engine.support.fake_gpu import fake_backend


class WithoutArena(CudaBackend):
    """The sanitizer cannot see from one buffer into the next within an arena."""

    def _arena_spans(self, plan):
        return {buffer: self._driver.allocate(buffer.nbytes) for buffer in plan.offsets}


del os.environ["LD_PRELOAD"]  # It would slow the compiler down.
# A processor takes a vector from any address, and a GPU does not.
FLAGS = ("-fsanitize=address,alignment", "-fsanitize-undefined-trap-on-error")
backend = partial(fake_backend, kind=WithoutArena, flags=FLAGS)
match sys.argv[1]:
    case "kinds":
        for name in (
            "map that transposes",
            "map of vectors",
            "reduction of a batch",
            "reduction that writes its rows",
            "contraction of windows",
            "gather",
            "loop",
        ):
            check_kernels(name, backend())
        for name in ("contraction", "scatter of many"):
            check_kernels(name, backend(threads_wanted=64))
    case "kernels":
        for name in KERNEL_CASES:
            check_kernels(name, backend())
        for name in ("map", "reduction of columns", "contraction", "scatter"):
            check_kernels(name, backend(threads_wanted=64))
    case "overrun":
        check_kernels("map of random numbers", backend(sabotage=(" < 2145", " < 2146")))
    case template:
        for precision, min_work in (("fp32", None), ("fp32", 0), ("bf16", 0)):
            check_training(reduced(TEMPLATES[template]), backend(precision, min_work=min_work))
