"""Declares a feature, and keeps what the features of one size share: a server, datasets and checkpoints."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from benchmarks import lists
from benchmarks.features import made_data
from benchmarks.serving import served
from tests.support.client import Client
from tests.support.data import chain, layer
from tests.support.server import Server

Json = dict[str, Any]
Work = Callable[[], object]

ROWS, TEXTS, IMAGES, WEIGHTS, JOBS = 20_000, 3000, 300, 2_000_000, 300
_WIDTH = 500


@dataclass(frozen=True)
class Feature:
    group: str
    name: str
    usual: int
    """This is the usual size, or 0 for a feature that has none."""
    unit: str
    prepare: Callable[["Workshop", int], Work]
    """This makes what the feature needs at a size, and returns the work to time."""


class Group(list[Feature]):
    def __init__(self, name: str) -> None:
        self._name = name

    def add(self, usual: int = 0, unit: str = "rows", name: str = "") -> Callable[[Any], None]:
        """Returns a decorator that adds a feature, by default under its function's name."""
        return lambda prepare: self.append(
            Feature(self._name, name or prepare.__name__.replace("_", "-"), usual, unit, prepare)
        )


class Workshop:
    """Each thing is made when a feature first needs it."""

    def __init__(self, stack: ExitStack, scale: float) -> None:
        self.stack, self._scale = stack, scale
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))

    def sized(self, usual: int) -> int:
        return round(usual * self._scale)

    @cached_property
    def serving(self) -> tuple[Server, Client]:
        server, api = self.stack.enter_context(served())
        api.get("/health")
        return server, api

    @property
    def api(self) -> Client:
        return self.serving[1]

    @cached_property
    def crowded(self) -> Server:
        """Returns another server, with many stored jobs."""
        server, api = self.stack.enter_context(served())
        lists.stock(server, api, self.sized(JOBS))
        return server

    @cached_property
    def table(self) -> Any:
        return self.api.dataset(made_data.table(self.folder / "table.parquet", self.sized(ROWS)))

    @cached_property
    def texts(self) -> Any:
        return self.api.dataset(made_data.texts(self.folder / "texts.parquet", self.sized(TEXTS)))

    @cached_property
    def images(self) -> Any:
        return self.api.dataset(made_data.images(self.folder / "images.zip", self.sized(IMAGES)))

    @cached_property
    def table_request(self) -> Json:
        return self._quick_job(self.table, "bought")

    @cached_property
    def table_job(self) -> Any:
        return self.api.finish(self.api.create("/jobs", self.table_request))

    @cached_property
    def text_job(self) -> Any:
        return self.api.finish(self.api.create("/jobs", self._quick_job(self.texts, "topic")))

    @property
    def checkpoint(self) -> str:
        """Returns the path of the table's checkpoint."""
        return f"/checkpoints/{self.table_job['last_checkpoint_id']}"

    @cached_property
    def evaluation(self) -> str:
        """Returns the path of an evaluation of the table's training rows."""
        queued = self.api.queue_evaluation(self.table_job["last_checkpoint_id"], self.table, split="train")
        return f"/evaluations/{self.api.evaluated(queued)['id']}"

    @cached_property
    def heavy(self) -> Any:
        """Returns a checkpoint of many weights, in layers of one size."""
        names = [f"fc{number}" for number in range(max(1, self.sized(WEIGHTS) // _WIDTH**2))]
        linears = (layer(name, "Linear", out_features=_WIDTH) for name in names)
        model = self.api.model(chain(layer("x", "Input", shape=[_WIDTH]), *linears))
        return self.api.checkpoint(model, made_data.linear_weights(names, _WIDTH))

    def _quick_job(self, dataset: Json, target: str) -> Json:
        """Returns the suggested job, cut to one network and one epoch."""
        asked = {"dataset_id": dataset["id"], "target": target, "effort": "quick"}
        suggestion = self.api.post("/suggestions", asked)
        changes = {"model_id": self.api.model(suggestion["graph"])["id"], "epochs": 1, "folds": None}
        return {**suggestion["job"], **changes, "device": "cpu"}
