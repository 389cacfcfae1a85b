"""The server's side of a scoring process."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from app.checkpoints import scoring
from app.checkpoints.codec import load_recipe
from app.process import Child, ChildDiedError
from app.store import Store

Task = Callable[..., dict[str, Any]]


class Scorer:
    """One process that stays up between requests. They wait in its queue, and hold no server thread."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._queue = ThreadPoolExecutor(1, "scorer")
        self._child: Child | None = None
        self._latest: scoring.Key | None = None  # It is sure to be loaded still.

    def warm_up(self) -> None:
        self._queue.submit(lambda: self._process().call(scoring.is_loaded, (0, None)))

    async def run(self, task: Task, checkpoint_id: int, *args: Any, threads: int | None) -> dict[str, Any]:
        """Call `task(key, *args)`, one of `scoring`'s, with the checkpoint loaded."""
        return await asyncio.wrap_future(self._queue.submit(self._run, task, checkpoint_id, threads, args))

    def close(self) -> None:
        self._queue.shutdown(wait=False, cancel_futures=True)
        if child := self._child:
            child.kill()
        self._queue.shutdown()
        self._discard()

    def _run(
        self, task: Task, checkpoint_id: int, threads: int | None, args: tuple[Any, ...]
    ) -> dict[str, Any]:
        child, key = self._process(), (checkpoint_id, threads)
        try:
            if key != self._latest and not child.call(scoring.is_loaded, key):
                self._latest, row = None, self._store.checkpoints.get(checkpoint_id)
                graph = self._store.models.get(row.model_id, row.model_version).graph
                with self._store.checkpoints.open(row.id) as lease:
                    child.call(scoring.load, key, graph, load_recipe(row.recipe), lease.for_child())
            self._latest = key
            return child.call(task, key, *args)
        except ChildDiedError:
            self._discard()
            raise

    def _process(self) -> Child:
        if self._child is None or not self._child.alive:
            self._discard()
            self._child = Child()
        return self._child

    def _discard(self) -> None:
        if self._child is not None:
            self._child.close()
            self._child = self._latest = None
