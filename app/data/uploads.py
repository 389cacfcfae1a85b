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
