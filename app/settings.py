"""How one server is set up."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    data_dir: Path
    workers: int | None = None
    """How many jobs may train at once. None is one for each GPU, or one."""
    backbones_dir: Path | None = None
    """Where pretrained weights are looked for before the Hub. None is `backbones` in the data folder."""
    save_seconds: float = 60.0
    """How long a job trains between saves within an epoch."""
    hang_seconds: float = 60.0
    """How long a child process may stand still before it is taken to hang."""
    ray: str | None = None
    """The address of a cluster to train on, or `local`."""
