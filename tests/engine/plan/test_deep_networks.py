"""The work before a network's first step grows in proportion to its layers."""

import sys
from collections import Counter

import numpy as np
import pytest

from benchmarks.cpu.cases import Case
from benchmarks.deep import KINDS, deep_graph
from engine.kernels.buffer import Buffer
from engine.kernels.dtypes import UINT8
from engine.kernels.plan import aligned
from engine.plan.arena import _pack

DEPEND_ON_THE_CACHE = (".cache", ".jit", ".compiler", ".compiler_pool")


def lines_run(kind, layers, rows):
    """Counts by function the engine's lines that run from a document to its first step."""
    counts, before = Counter(), sys.gettrace()

    def count(frame, *_):
        counts[frame.f_code] += 1
        return count

    def enter(frame, *_):
        module = frame.f_globals.get("__name__", "")
        return count if module.startswith("engine.") and not module.endswith(DEPEND_ON_THE_CACHE) else None

    sys.settrace(enter)
    try:
        Case(deep_graph(kind, layers), rows).trainer(1, threads=1).runner(rows)
    finally:
        sys.settrace(before)
    return counts


@pytest.mark.full
@pytest.mark.parametrize(
    ("kind", "layers", "rows"),
    [
        ("dense", 20, 2**14),  # With so many rows, all layers share one loop over pieces.
        *((kind, 18, 32) for kind in KINDS),
    ],
)
def test_no_function_does_much_more_for_each_layer_of_a_deeper_network(kind, layers, rows):
    shallow, deep = (lines_run(kind, count, rows) for count in (layers, 3 * layers))
    # A quadratic pass would grow nine times, and one that searches a tree grows over three times.
    grown = {
        code.co_qualname: (shallow[code], lines)
        for code, lines in deep.items()
        if lines > 5.5 * shallow[code] + 2000
    }
    assert not grown
    assert deep.total() < 3.2 * shallow.total()


@pytest.mark.parametrize("places", [1, 2, 7, 64, 100])
def test_each_buffer_takes_the_lowest_offset_that_is_free_while_it_lives(places):
    random = np.random.default_rng(places)
    lives = {
        Buffer((int(size),), UINT8): tuple(sorted(random.integers(places, size=2).tolist()))
        for size in random.integers(1, 2000, size=80)
    }
    offsets, end = _pack(lives, 512)
    taken = np.zeros((places, end + 2048), bool)
    taken[:, :512] = True
    for buffer in sorted(lives, key=lambda buffer: -buffer.nbytes):
        size, during = aligned(buffer.nbytes), taken[lives[buffer][0] : lives[buffer][1] + 1]
        is_used = during.any(0)
        lowest = next(start for start in range(0, end, 256) if not is_used[start : start + size].any())
        assert offsets[buffer] == lowest
        during[:, lowest : lowest + size] = True
    assert taken[:, end - 1].any()
    assert not taken[:, end:].any()
