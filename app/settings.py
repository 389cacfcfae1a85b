"""Declares how one server is set up."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    data_dir: Path
    workers: int | None = None
    """So many jobs may train at once. None is one for each GPU, or one."""
    backbones_dir: Path | None = None
    """Pretrained weights are looked for here before the Hub. None is `backbones` in the data folder."""
    save_seconds: float = 60.0
    """A job trains for so long between saves within an epoch."""
    hang_seconds: float = 60.0
    """A child process may stand still for so long before it is taken to hang."""
    ray: str | None = None
    """Names the address of a cluster to train on, or `local`."""
