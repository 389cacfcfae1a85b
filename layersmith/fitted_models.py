"""Keeps what an estimator has learnt: as weights in the program, and on the server while it is in use."""

import os
import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import httpx

from layersmith.checkpoints import Checkpoint
from layersmith.connection import Connection, Json
from layersmith.models import Model, find_model
from layersmith.resources import UNFINISHED
from layersmith.workbench import Workbench, connect

_lock = threading.RLock()


class FittedModel:
    """Holds weights that can be pickled and copied. A copy stores them again when it first predicts."""

    def __init__(self, url: str | None, weights: bytes, checkpoint: Checkpoint | None = None) -> None:
        self._url, self._weights, self._checkpoint = url, weights, checkpoint

    def __reduce__(self) -> tuple[Any, ...]:
        return FittedModel, (self._url, self._weights)

    @classmethod
    def train(cls, url: str | None, table: Path, types: Json, model: Any, settings: Json) -> Self:
        """Trains on a file. If that fails or is interrupted, nothing of it stays on the server."""
        bench = _workbench(url)
        network = None if model is None else find_model(bench._connection, model)
        is_own_model = not isinstance(network, Model) and not settings.get("init_from")
        dataset = bench.upload(table, types=types)
        stored = [dataset._path]
        try:
            job = bench.submit(dataset, model=network, **settings)
            stored = [job._path, *([f"/models/{job.model_id}"] if is_own_model else []), *stored]
            try:
                list(job._while(*UNFINISHED))
            except KeyboardInterrupt:
                list(job.cancel()._while(*UNFINISHED))
                raise
            checkpoint = job.wait().best
            weights = checkpoint.download(table.with_suffix(".safetensors")).read_bytes()
        except BaseException:
            _delete(bench._connection, None, stored, os.getpid())
            raise
        return cls(url, weights, _lent(checkpoint, stored))

    @property
    def checkpoint(self) -> Checkpoint:
        with _lock:
            if self._checkpoint is None:
                bench = _workbench(self._url)
                with TemporaryDirectory(prefix="layersmith-") as folder:
                    (path := Path(folder, "model.safetensors")).write_bytes(self._weights)
                    reply = bench.request("POST", "/models/import", files=[path])
                own = Checkpoint(bench._connection, reply["checkpoint"])
                self._checkpoint = _lent(own, [own._path, f"/models/{own.model_id}"])
            return self._checkpoint


def _workbench(url: str | None) -> Workbench:
    with _lock:
        return _connected(url, os.environ.get("LAYERSMITH_DATA_DIR"), os.getpid())


@cache
def _connected(url: str | None, data_dir: str | None, process: int) -> Workbench:
    """Returns one connection for all of a process's estimators. It keeps a local server running."""
    bench = connect(url, data_dir=None if url else data_dir, progress=False)
    # At the program's end this runs last, once the estimators have deleted what they stored.
    weakref.finalize(bench, _close, bench._connection, process)
    return bench


def _close(connection: Connection, owner: int) -> None:
    if os.getpid() == owner:
        connection.close()


def _lent(checkpoint: Checkpoint, stored: Sequence[str]) -> Checkpoint:
    """Returns the checkpoint. What is `stored` for it goes once the program drops it, or ends."""
    weakref.finalize(checkpoint, _delete, checkpoint._connection, checkpoint._path, stored, os.getpid())
    return checkpoint


def _delete(connection: Connection, checkpoint: str | None, stored: Sequence[str], owner: int) -> None:
    """Deletes the routes' things in order, unless the checkpoint was given a name."""
    if os.getpid() != owner:  # A fork's parent may still need them.
        return
    # A collection of garbage can begin inside any request, and must not wait for a server that is gone.
    with suppress(httpx.HTTPError), connection.separate_client() as client:
        if checkpoint and (reply := client.get(checkpoint)).is_success and reply.json()["name"]:
            return
        for route in stored:
            client.delete(route)
