"""Defines what every reader of files is given."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

ReportProgress = Callable[[float], None]
"""A progress callback takes the share that is done, from 0 to 1."""


class Upload(NamedTuple):
    name: str
    """This is what the sender called the file. It never becomes part of a path."""
    path: Path


def no_progress(_: float) -> None:
    pass


def progress_stage(progress: ReportProgress, start: float, stop: float) -> ReportProgress:
    """Returns the progress callback of a stage that lies between two shares of the whole work."""
    return lambda share: progress(start + share * (stop - start))
