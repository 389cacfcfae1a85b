"""Everything kept in SQLite. Each public method is one transaction, and gives rows that outlive it."""

from pathlib import Path

from app.store.checkpoints import Checkpoints
from app.store.chunks import Chunks
from app.store.database import Database
from app.store.datasets import Datasets
from app.store.evaluations import Evaluations
from app.store.jobs import Jobs
from app.store.migrate import migrate
from app.store.models import Models
from app.store.traces import Traces


class Store:
    def __init__(self, path: Path) -> None:
        migrate(path)
        self._database = Database(path)
        self.chunks = Chunks(self._database)
        self.models = Models(self._database)
        self.datasets = Datasets(self._database)
        self.checkpoints = Checkpoints(self._database, self.chunks)
        self.jobs = Jobs(self._database, self.chunks)
        self.traces = Traces(self._database)
        self.evaluations = Evaluations(self._database)
        self.chunks.sweep()

    def close(self) -> None:
        self._database.close()
