"""Connects to a workbench, and starts work in it."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

from layersmith.checkpoints import Checkpoint, Evaluation, PathLike
from layersmith.connection import Connection, Json, save
from layersmith.datasets import Dataset, upload
from layersmith.jobs import Job, Sweep
from layersmith.models import Model
from layersmith.planning import planned_job
from layersmith.resources import Collection
from layersmith.servers import LocalServer, RemoteServer
from layersmith.values import taken

Network = Model | Mapping[str, Any] | int | str | os.PathLike[str]
Effort = Literal["quick", "good", "best"]

_SWEEP_OPTIONS = ("name", "sampler", "stop_poor_trials", "max_parameters", "max_multiply_adds", "parallel")


def connect(
    url: str | None = None,
    *,
    token: str | None = None,
    data_dir: PathLike | None = None,
    progress: bool = True,
) -> "Workbench":
    """Returns the workbench at `url`. With no address, it uses the server of `data_dir`, or starts one.

    The token may also be in the variable LAYERSMITH_TOKEN, or in a sign-in link given as `url`.
    """
    if url and data_dir:
        raise ValueError("A server at an address has its own folder, so give `url` or `data_dir`, not both.")
    server = RemoteServer(url, token) if url else LocalServer(data_dir, token)
    bench = Workbench(Connection(server, shows_progress=progress))
    try:
        len(bench.jobs)  # A wrong address or token shows here, and not after a long upload.
    except BaseException:
        bench.close()
        raise
    return bench


class Workbench:
    """A server's datasets, models, jobs and checkpoints. `connect` makes one."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.datasets = Collection(connection, Dataset)
        self.models = Collection(connection, Model)
        self.jobs = Collection(connection, Job)
        self.checkpoints = Collection(connection, Checkpoint)
        self.evaluations = Collection(connection, Evaluation)
        self.sweeps = Collection(connection, Sweep)

    @property
    def url(self) -> str:
        """Returns the address of the page."""
        return self._connection.url

    def upload(self, data: Any, *, name: str | None = None, **options: Any) -> Dataset:
        """Imports a DataFrame, a path, a folder, several of them, rows or arrays, with any import options."""
        return upload(self._connection, data, {"name": name, **options})

    def fit(
        self,
        dataset: Any,
        target: Any = None,
        *,
        model: Network | None = None,
        effort: Effort | None = None,
        **settings: Any,
    ) -> Checkpoint:
        """Trains the suggested network, or `model`, and returns its best checkpoint.

        `dataset` is a stored one, or anything that `upload` takes. `target` names the column to predict, or
        holds its values. `settings` are any of a job's, such as `epochs`, or of its `data`, such as `group`.
        """
        return self.submit(dataset, target, model=model, effort=effort, **settings).wait().best

    def submit(
        self, dataset: Any, target: Any = None, *, model: Network | None = None, **settings: Any
    ) -> Job:
        """Queues the job that `fit` would, and returns without waiting for it."""
        with planned_job(self._connection, dataset, target, model, settings) as job:
            return Job(self._connection, self._connection.post("/jobs", job))

    def sweep(
        self,
        dataset: Any,
        target: Any = None,
        *,
        space: Mapping[str, Any],
        trials: int,
        model: Network | None = None,
        **settings: Any,
    ) -> Sweep:
        """Queues a search over `space` around the job that `fit` would run, and returns without waiting.

        `settings` may also hold the sweep's own options, such as `sampler`. `seed` seeds both.
        """
        options = taken(settings, _SWEEP_OPTIONS)
        with planned_job(self._connection, dataset, target, model, settings) as job:
            body = {"job": job, "space": space, "trials": trials, "seed": job.get("seed", 0), **options}
            return Sweep(self._connection, self._connection.post("/sweeps", body))

    def request(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        *,
        files: Sequence[PathLike] = (),
        out: PathLike | None = None,
    ) -> Any:
        """Calls any route under `/api`. Returns its JSON or, with `out`, the path where its file was saved.

        With `files`, the body goes as the other fields of their form.
        """
        path, paths = "/" + path.lstrip("/"), [Path(each).expanduser() for each in files]
        if out is None:
            return self._connection.request(method.upper(), path, body, files=paths)
        with self._connection.stream(method.upper(), path, body, files=paths) as reply:
            return save(reply, Path(out).expanduser())

    def close(self) -> None:
        """Ends the connection. A server that `connect` started stops once nothing uses it."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Workbench({self.url!r})"
