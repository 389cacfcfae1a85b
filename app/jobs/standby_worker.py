"""A worker that is started before its job is, so that the job does not wait for Python's imports."""

from app.background.process import Child
from app.jobs import worker


class StandbyWorker:
    """For one thread. Each job still has a process of its own, which has never trained."""

    def __init__(self) -> None:
        self._child: Child | None = None

    def prepare(self) -> None:
        if self._child is None:
            self._child = Child(worker.serve)

    def take(self) -> Child:
        if self._child is not None and not self._child.alive:
            self.close()
        child, self._child = self._child, None
        return child or Child(worker.serve)

    def close(self) -> None:
        if self._child is not None:
            self._child.close()
            self._child = None
