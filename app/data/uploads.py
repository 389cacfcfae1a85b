"""What every reader of files is given."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

ReportProgress = Callable[[float], None]
"""Takes the share that is done, from 0 to 1."""


class Upload(NamedTuple):
    name: str
    """What the sender called it. It never becomes part of a path."""
    path: Path


def no_progress(_: float) -> None:
    pass


def stage(progress: ReportProgress, start: float, stop: float) -> ReportProgress:
    """The progress of one part of the work, which lies between two shares of the whole."""
    return lambda share: progress(start + share * (stop - start))
