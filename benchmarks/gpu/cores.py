"""A training step's time on more and more threads. A machine with a GPU tends to have many cores."""

from functools import partial

import numpy as np

from benchmarks.cpu.cases import CASES
from benchmarks.gpu.runner import Result, failed, not_run
from benchmarks.workloads import best_seconds
from engine.backends import backend_for
from engine.backends.cores import core_count

FLOPS_PER_ROUND = 3e10
MAX_SLOWDOWN = 1.1  # of all cores against one, which leaves room for the clock's noise


def time_threads(name: str) -> Result:
    if backend_for("cpu") != "cpu":
        return not_run("It needs the package llvmlite.")
    case, cores = CASES[name], core_count()
    steps = max(2, int(FLOPS_PER_ROUND / case.flops_per_step))
    counts = sorted({2**power for power in range(cores.bit_length())} | {cores})
    trainers = [case.trainer(steps, "cpu", threads) for threads in counts]
    seconds = best_seconds([partial(trainer.advance, steps) for trainer in trainers])
    figures = {
        "ms_on_one": seconds[0] / steps * 1e3,
        "speed_by_threads": {count: seconds[0] / each for count, each in zip(counts, seconds, strict=True)},
    }
    expected = trainers[0].weights()
    for count, trainer in zip(counts, trainers, strict=True):
        if not all(np.array_equal(values, expected[key]) for key, values in trainer.weights().items()):
            return failed(f"The weights on {count} threads differ from those on one.") | figures
    if seconds[-1] > MAX_SLOWDOWN * seconds[0]:
        return failed(f"It is slower on {cores} threads than on one.") | figures
    return figures
