"""Tells whether a node can train the server's jobs. Events are pickles, so both need the same code."""

import hashlib
from pathlib import Path
from typing import Any

import app
import engine
from engine.backends import devices
from engine.backends.cuda.probe import find_gpus


def identity() -> str:
    """Returns the version and a hash of the source, since two checkouts can share a version."""
    digest = hashlib.sha256()
    for package in (app, engine):
        for file in sorted(Path(package.__path__[0]).rglob("*.py")):
            digest.update(file.read_bytes())
    return f"{app.__version__} (code {digest.hexdigest()[:8]})"


def survey() -> dict[str, Any]:
    """Returns a node's identity and devices, under keys that never change: another version may read them."""
    gpus = find_gpus()
    return {
        "identity": identity(),
        "devices": devices(),
        "no_gpu": gpus.problem or gpus.missing,
        "unusable_gpus": [gpu.number for gpu in gpus.unusable],
    }
