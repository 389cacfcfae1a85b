"""Repeats some work in a thread: every second, and at once when it is woken."""

import logging
import threading
from collections.abc import Callable

logger = logging.getLogger(__name__)


class Poller:
    def __init__(self, name: str, work: Callable[[], None], wakeup: threading.Event) -> None:
        self._work, self._wakeup, self._is_closing = work, wakeup, False
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._is_closing = True
        self._wakeup.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._is_closing:
            self._wakeup.clear()
            try:
                self._work()
            except Exception:
                logger.exception("The %s could not serve its queue; trying again.", self._thread.name)
            self._wakeup.wait(1)
