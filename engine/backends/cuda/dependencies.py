"""Which calls of a step must wait for which. The GPU may run all others side by side."""

import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from engine.backends.cuda.driver import Span


class Access(NamedTuple):
    """The memory that one call uses. Addresses count, and not buffers, since those share the arena."""

    reads: Sequence[Span]
    writes: Sequence[Span]


def dependencies(accesses: Sequence[Access]) -> list[list[int]]:
    """Returns for each call the earlier ones that it waits for, less those that another of them waits for."""
    spans = {span[:2] for access in accesses for span in (*access.reads, *access.writes)}
    bounds = sorted({bound for address, nbytes in spans for bound in (address, address + nbytes)})

    def segments(spans: Sequence[Span]) -> Iterator[int]:
        for address, nbytes, _ in spans:
            yield from range(
                bisect.bisect_left(bounds, address), bisect.bisect_left(bounds, address + nbytes)
            )

    # A set of calls is an integer with one bit for each.
    writer: defaultdict[int, int] = defaultdict(int)
    readers: defaultdict[int, int] = defaultdict(int)
    ancestors: list[int] = []
    result: list[list[int]] = []
    for number, access in enumerate(accesses):
        conflicts, own = 0, 1 << number
        for segment in segments(access.reads):
            conflicts |= writer[segment]
            readers[segment] |= own
        for segment in segments(access.writes):
            conflicts |= writer[segment] | readers[segment]
            writer[segment], readers[segment] = own, 0
        result.append([])
        reached = own
        while conflicts := conflicts & ~reached:
            result[-1].append(latest := conflicts.bit_length() - 1)
            reached |= ancestors[latest]
        ancestors.append(reached)
    return result
