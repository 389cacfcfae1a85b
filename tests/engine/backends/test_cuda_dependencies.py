"""The edges of a step's CUDA graph."""

import itertools

import numpy as np
import pytest

from engine.backends.cuda.dependencies import Access, dependencies
from engine.backends.cuda.driver import Span


def test_two_gradients_of_one_value_wait_for_it_and_not_for_each_other():
    value, left, right = (Span(address, 8, None) for address in (0, 8, 16))
    calls = [Access([], [value]), Access([value], [left]), Access([value], [right])]
    assert dependencies([*calls, Access([value, left, right], [value])]) == [[], [0], [0], [2, 1]]


@pytest.mark.parametrize("seed", range(5))
def test_calls_are_ordered_exactly_where_one_writes_a_byte_that_the_other_uses(seed):
    random, count = np.random.default_rng(seed), 40

    def spans(number):
        return [Span(int(random.integers(300)), int(random.integers(20)), None) for _ in range(number)]

    def touched(spans):
        return {byte for address, nbytes, _ in spans for byte in range(address, address + nbytes)}

    def conflict(a, b):
        return bool(touched(a.writes) & touched(b.reads + b.writes))

    calls = [Access(spans(2), spans(1)) for _ in range(count)]
    found, wanted = np.eye(count, dtype=bool), np.eye(count, dtype=bool)
    for later, waits in enumerate(dependencies(calls)):
        found[later, waits] = True
    for earlier, later in itertools.combinations(range(count), 2):
        wanted[later, earlier] = conflict(calls[earlier], calls[later]) or conflict(
            calls[later], calls[earlier]
        )
    np.testing.assert_array_equal(*(np.linalg.matrix_power(edges, count) for edges in (found, wanted)))
