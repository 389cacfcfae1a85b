"""Provides the scratch memory of the libraries' calls."""

from collections.abc import Callable
from typing import NamedTuple

from engine.backends.cuda.driver import Driver, Span

WORKSPACE_BYTES = 2**28  # always there, and all that cuBLASLt is offered
ALIGNMENT = 1024  # bytes
SHARE_OF_FREE_MEMORY = 4  # a call may take one part in so many


class LibraryCall(NamedTuple):
    run: Callable[[int], None]  # at a time within a loop
    workspace: Span


class Workspace:
    """The workspace grows in powers of two, so all its sizes together take under twice the last."""

    def __init__(self, driver: Driver, reserve_bytes: int) -> None:
        self._driver, self._reserve_bytes = driver, reserve_bytes
        self._largest, self._taken_bytes = driver.allocate(WORKSPACE_BYTES), 0

    def limit(self) -> int:
        """Returns the most that a call may ask for. Small changes in the free memory seldom move it."""
        share = max(1, (self._driver.free_bytes() - self._reserve_bytes) // SHARE_OF_FREE_MEMORY)
        return max(self._largest.nbytes, 1 << share.bit_length() - 1)

    def take(self, nbytes: int) -> Span:
        """Returns the next part, round and round, so that neighbouring calls need not wait for each other."""
        if nbytes > self._largest.nbytes:
            self._largest = self._driver.allocate(1 << (nbytes - 1).bit_length())
        start = self._taken_bytes if self._taken_bytes + max(1, nbytes) <= self._largest.nbytes else 0
        self._taken_bytes = start + -(-nbytes // ALIGNMENT) * ALIGNMENT
        return Span(self._largest.address + start, nbytes, self._largest.owner)
