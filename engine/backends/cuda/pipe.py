"""Streams data to the GPU: while steps read one half of a table, the other half is filled."""

from collections.abc import Callable
from typing import Any

from engine.backends.cuda.driver import Driver, Span
from engine.kernels.dtypes import UINT8, Array


class PinnedPipe:
    def __init__(self, driver: Driver, table: Span) -> None:
        self._driver, self._table = driver, table
        self._stream = driver.new_stream()
        self._halves = [driver.pinned(table.nbytes // 2, UINT8) for _ in range(2)]
        self._copied: dict[int, Any] = {}
        self._last_half, self._before_last_half = 0, driver.mark()

    def __call__(self, half: int, fill: Callable[[Array], None]) -> None:
        driver, host = self._driver, self._halves[half]
        with driver.current():
            if half in self._copied:
                self._copied[half].synchronize()
            fill(host)
            now = driver.mark()
            # The copy waits for the steps that read this half, and not for those that read the other.
            self._stream.wait_event(now if half == self._last_half else self._before_last_half)
            driver.upload(host, self._table.address + half * host.nbytes, self._stream)
            self._copied[half] = driver.mark(self._stream)
            driver.stream.wait_event(self._copied[half])
            self._last_half, self._before_last_half = half, now
