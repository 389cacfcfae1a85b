"""Hands requests to the scoring processes, on the server's side."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from app.background.process import Child, ChildDiedError
from app.errors import Conflict
from app.inference import scoring
from app.learning.recipe_codec import load_recipe
from app.limits import SCORERS
from app.store import Store

T = TypeVar("T")

# Waiting so long for the process that has a checkpoint is quicker than loading it into another.
_PATIENCE_SECONDS = 0.25
_MAX_LOADED = 4  # checkpoints in a process


class _Process:
    """Owns one process that stays up between requests, and the thread that talks to it."""

    def __init__(self, store: Store) -> None:
        self.loaded: list[scoring.ModelKey] = []
        """The most recently used checkpoint is last."""
        self.working_on: scoring.ModelKey | None = None
        self.since = 0.0
        """The process began its latest request at this time."""
        self.thread = ThreadPoolExecutor(1, "scorer")
        self._store = store
        self._child: Child | None = None
        self._is_stopped = False

    def begin(self, key: scoring.ModelKey) -> None:
        self.working_on, self.since, self._is_stopped = key, time.monotonic(), False

    def warm_up(self) -> None:
        self._started().call(scoring.unload_all_but, [])

    def call(self, task: Callable[..., T], key: scoring.ModelKey, args: tuple[Any, ...]) -> T:
        try:
            child = self._started()
            if key not in self.loaded:
                self.loaded = self.loaded[1 - _MAX_LOADED :]
                child.call(scoring.unload_all_but, self.loaded)
                row = self._store.checkpoints.get(key[0])
                graph = self._store.models.get(row.model_id, row.model_version).graph
                with self._store.checkpoints.open(row.id) as lease:
                    child.call(scoring.load, key, graph, load_recipe(row.recipe), lease.for_child())
            self.loaded = [*(each for each in self.loaded if each != key), key]
            return child.call(scoring.call, key, self._store.checkpoints.threshold_of(key[0]), task, *args)
        except ChildDiedError:
            self.discard()
            raise

    def stop(self) -> None:
        """Ends the request that the process is working on."""
        self._is_stopped = True
        if child := self._child:
            child.kill()

    def discard(self) -> None:
        if self._child is not None:
            self._child.close()
            self._child, self.loaded = None, []

    def _started(self) -> Child:
        if self._child is None or not self._child.alive:
            self.discard()
            self._child = Child()
        if self._is_stopped:  # It had no child to kill at the time.
            self._child.kill()
        return self._child


class Scorer:
    """Runs a few processes, each started when first needed, so that a slow request holds up no other.

    Requests wait on the event loop, and hold no server thread. With `keeps_apart`, a new checkpoint gets a
    new process while there is room, and those that are compiled already never wait for it.
    """

    def __init__(self, store: Store, *, keeps_apart: bool = False) -> None:
        self._store, self._keeps_apart = store, keeps_apart
        self._processes = [_Process(store)]
        self._waiting: list[tuple[scoring.ModelKey, asyncio.Future[_Process]]] = []
        self._timer: asyncio.TimerHandle | None = None

    def warm_up(self) -> None:
        self._processes[0].thread.submit(self._processes[0].warm_up)

    async def run(
        self,
        task: Callable[..., T],
        checkpoint_id: int,
        *args: Any,
        threads: int | None,
        departure: Awaitable[object] | None = None,
        grace_seconds: float = 0.5,
    ) -> T:
        """Calls `task(model, *args)` in a process that has loaded the checkpoint.

        `departure` ends when nobody waits for the result any more. Work that has begun then has
        `grace_seconds` left, since ending it also loses all that its process has compiled.
        """
        key = (checkpoint_id, threads)
        gone: asyncio.Future[Any] = (
            asyncio.Future() if departure is None else asyncio.ensure_future(departure)
        )
        try:
            process = await self._acquire(key, gone)
            work = asyncio.wrap_future(process.thread.submit(process.call, task, key, args))
            work.add_done_callback(lambda _: self._finish(process, work))
            await asyncio.wait([work, gone], return_when=asyncio.FIRST_COMPLETED)
            if not work.done():
                await asyncio.wait([work], timeout=grace_seconds)
            if not work.done():
                process.stop()
                process.thread.submit(process.discard)  # Its answer may have come just before its end.
            return await asyncio.shield(work)
        finally:
            gone.cancel()

    def close(self) -> None:
        for process in self._processes:
            process.thread.shutdown(wait=False, cancel_futures=True)
            process.stop()
        for process in self._processes:
            process.thread.shutdown()
            process.discard()

    async def _acquire(self, key: scoring.ModelKey, gone: asyncio.Future[Any]) -> _Process:
        turn = asyncio.Future[_Process]()
        self._waiting.append((key, turn))
        self._hand_out()
        try:
            if not turn.done():
                await asyncio.wait([turn, gone], return_when=asyncio.FIRST_COMPLETED)
            if not turn.done():
                raise Conflict("The client left before its turn came.")
        except BaseException:
            if not turn.cancel():
                self._release(turn.result())
            raise
        return turn.result()

    def _finish(self, process: _Process, work: asyncio.Future[Any]) -> None:
        if not work.cancelled():
            work.exception()  # Or asyncio would log it, if the server's stop has cancelled the request.
        self._release(process)

    def _release(self, process: _Process) -> None:
        process.working_on = None
        self._hand_out()

    def _hand_out(self) -> None:
        """Gives processes to the requests that wait, the earliest first."""
        blocked = set[scoring.ModelKey]()
        for key, turn in self._waiting:
            if turn.done() or key in blocked:
                continue
            if process := self._free_for(key):
                process.begin(key)
                turn.set_result(process)
            else:
                blocked.add(key)
        self._waiting = [(key, turn) for key, turn in self._waiting if not turn.done()]
        if self._timer:
            self._timer.cancel()
        if self._waiting:
            self._timer = asyncio.get_running_loop().call_later(_PATIENCE_SECONDS / 2, self._hand_out)

    def _free_for(self, key: scoring.ModelKey) -> _Process | None:
        idle = [each for each in self._processes if each.working_on is None]
        began = [each.since for each in self._processes if each.working_on == key]
        if len(began) >= max(1, SCORERS.maximum // 2):  # The rest are left for other checkpoints.
            return None
        if warm := [each for each in idle if key in each.loaded]:
            return warm[0]
        began += [each.since for each in self._processes if key in each.loaded]
        if began and time.monotonic() - max(began) < _PATIENCE_SECONDS:
            return None
        is_spare = any(not each.loaded for each in idle) if self._keeps_apart else bool(idle)
        if not is_spare and len(self._processes) < SCORERS.maximum:
            self._processes.append(_Process(self._store))
            return self._processes[-1]
        if self._keeps_apart:
            return min(idle, key=lambda each: (bool(each.loaded), each.since), default=None)
        return next(iter(idle), None)
