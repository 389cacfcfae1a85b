"""Provides the scratch memory of the libraries' calls, which run one at a time."""

from engine.backends.cuda.driver import Driver, Span

WORKSPACE_BYTES = 2**28  # always there, and all that cuBLASLt is offered
SHARE_OF_FREE_MEMORY = 4  # a call may take one part in so many


class Workspace:
    """The workspace grows in powers of two, so all its sizes together take under twice the last."""

    def __init__(self, driver: Driver, reserve_bytes: int) -> None:
        self._driver, self._reserve_bytes = driver, reserve_bytes
        self.base = self._largest = driver.allocate(WORKSPACE_BYTES)

    def limit(self) -> int:
        """Returns the most that a call may ask for. Small changes in the free memory seldom move it."""
        share = max(1, (self._driver.free_bytes() - self._reserve_bytes) // SHARE_OF_FREE_MEMORY)
        return max(self._largest.nbytes, 1 << share.bit_length() - 1)

    def take(self, nbytes: int) -> Span:
        if nbytes > self._largest.nbytes:
            self._largest = self._driver.allocate(1 << (nbytes - 1).bit_length())
        return self._largest
