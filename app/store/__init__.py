"""This package holds all SQL. Each public method is one transaction, whose rows outlive it."""

from pathlib import Path

from app.store.attempts import Attempts
from app.store.baselines import Baselines
from app.store.checkpoints import Checkpoints
from app.store.chunks import Chunks
from app.store.database import Database
from app.store.datasets import Datasets
from app.store.evaluations import Evaluations
from app.store.job_views import JobViews
from app.store.jobs import Jobs
from app.store.migrate import check_openable, migrate
from app.store.models import Models
from app.store.names import Names
from app.store.reserve import DiskReserve
from app.store.starts import Starts
from app.store.sweeps import Sweeps
from app.store.training_logs import TrainingLogs
from app.store.variants import Variants


class Store:
    def __init__(self, path: Path) -> None:
        check_openable(path)
        reserve = DiskReserve(path)
        migrate(path)
        self._database = Database(path, reserve)
        self.chunks = Chunks(self._database)
        self.models = Models(self._database)
        self.starts = Starts(self._database)
        self.datasets = Datasets(self._database)
        self.checkpoints = Checkpoints(self._database, self.chunks)
        self.names = Names(self._database)
        self.jobs = Jobs(self._database, self.chunks)
        self.job_views = JobViews(self._database)
        self.attempts = Attempts(self._database, self.chunks)
        self.baselines = Baselines(self._database)
        self.sweeps = Sweeps(self._database, self.chunks)
        self.training_logs = TrainingLogs(self._database)
        self.evaluations = Evaluations(self._database)
        self.variants = Variants(self._database, self.chunks)
        self.chunks.delete_orphans()

    def keep_reserve(self) -> None:
        """Sets the disk reserve aside. Call it once the server has written all that starting takes."""
        self._database.keep_reserve()

    def close(self) -> None:
        self._database.close()
