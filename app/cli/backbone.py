"""Fetches a backbone for `layersmith train`, as a server would, into a store that lasts for one run."""

import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import Progress as Bar

from app.errors import Refusal
from app.jobs.messages import Arrays
from app.jobs.warm_start import Parent
from app.pretrained.backbones import Backbone, StoredBackbone
from app.pretrained.library import BackboneLibrary
from app.settings import Settings
from app.store import Store
from app.store.folder import DATABASE

_SECONDS_BETWEEN_LOOKS = 0.1


@dataclass(frozen=True)
class FetchedBackbone:
    start: StoredBackbone
    weights: Arrays

    @property
    def parent(self) -> Parent:
        shapes = {name: each.shape for name, each in self.weights.items()}
        return Parent(self.start.checkpoint_id, shapes, strict=False, has_class_names=False)


def fetch_backbone(backbone: Backbone, local_dir: Path, scratch: Path, console: Console) -> FetchedBackbone:
    with (
        closing(Store(scratch / DATABASE)) as store,
        closing(BackboneLibrary(store, Settings(scratch, backbones_dir=local_dir), scratch)) as library,
        Bar(console=console, transient=True) as bar,
    ):
        task = bar.add_task(f"Fetching {backbone.title}", total=1)
        library.fetch(backbone)
        while (now := library.status_of(backbone)).status == "fetching":
            bar.update(task, completed=now.progress)
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        if now.error:
            raise Refusal(now.error)
        start = library.start(backbone.name)
        with store.checkpoints.open(start.checkpoint_id) as lease:
            weights = {
                each.name: np.frombuffer(b"".join(each.chunks), each.dtype).reshape(each.shape)
                for each in lease.streams()
            }
    return FetchedBackbone(start, weights)
