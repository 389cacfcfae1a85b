"""A job on a full disk waits for room. Its worker waits too meanwhile, with all that it has learnt."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from app.common.folder_cache import FolderCache
from app.errors import DiskFull

logger = logging.getLogger(__name__)

T = TypeVar("T")

DISK_FULL_WARNING = "The disk is full, so this job cannot save. It goes on by itself once there is room."
_SECONDS_BETWEEN_TRIES = 0.5


class StoppedWhileWaitingError(Exception):
    """The job was stopped while it waited."""


class DiskSpaceWait:
    def __init__(self, job_id: int, is_stopped: Callable[[], bool], cache: FolderCache) -> None:
        """Whatever no job is using in `cache` is deleted to free space."""
        self.is_full = False
        self._job_id, self._is_stopped, self._cache = job_id, is_stopped, cache

    def write(self, write: Callable[[], T]) -> T:
        """Runs one transaction, and retries it for as long as the disk is full."""
        while True:
            try:
                result = write()
            except DiskFull:
                self._wait()
                continue
            if self.is_full:
                self.is_full = False
                logger.info("Job %d: There is room on the disk again.", self._job_id)
            return result

    def _wait(self) -> None:
        if not self.is_full:
            logger.warning("Job %d: %s", self._job_id, DISK_FULL_WARNING)
            self.is_full = True
        with suppress(OSError):  # Its locks may need room too.
            self._cache.shrink(0)
        time.sleep(_SECONDS_BETWEEN_TRIES)
        if self._is_stopped():
            raise StoppedWhileWaitingError
