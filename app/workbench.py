"""Opens and closes the parts of a running server together."""

import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from shutil import rmtree

from app.background.tasks import TaskQueue
from app.background.watchdog import Watchdog
from app.baselines.runner import BaselineRunner
from app.common.memo import Memo
from app.data.library import Library
from app.evaluations.evaluator import Evaluator
from app.inference.scorer import Scorer
from app.jobs.executor import Executor
from app.jobs.local import LocalExecutor
from app.jobs.supervisor import Supervisor
from app.pretrained.library import BackboneLibrary
from app.quantizing.runner import VariantRunner
from app.settings import Settings
from app.store import Store
from app.store.folder import DATABASE, DATASETS, EVALUATIONS, lock_folder
from app.sweeps.sweeper import Sweeper


class Workbench:
    def __init__(self, settings: Settings) -> None:
        self.closing = threading.Event()
        self._scratch = settings.data_dir / ".layersmith-scratch"
        Watchdog.hang_seconds = settings.hang_seconds
        with ExitStack() as opened:
            opened.enter_context(lock_folder(settings.data_dir))
            self.store = opened.enter_context(closing(Store(settings.data_dir / DATABASE)))
            rmtree(self._scratch, ignore_errors=True)
            self._scratch.mkdir(exist_ok=True)
            self.library = opened.enter_context(closing(Library(self.store, settings.data_dir / DATASETS)))
            # Processes of their own, so that a prediction does not wait behind a long evaluation either.
            self.predictions = opened.enter_context(closing(Scorer(self.store, keeps_apart=True)))
            self.evaluations = opened.enter_context(closing(Scorer(self.store)))
            # An explanation takes too long for the first, and is too eagerly awaited for the second.
            self.explanations = opened.enter_context(closing(Scorer(self.store)))
            self.predictions.warm_up()
            supervisor = Supervisor(
                self.store, self.library, self._scratch, settings, partial(self._open_executor, settings)
            )
            self.supervisor = opened.enter_context(closing(supervisor))
            self.sweeper = opened.enter_context(closing(Sweeper(self.store, self.library, supervisor)))
            self.baselines = opened.enter_context(
                closing(BaselineRunner(self.store, self.library, supervisor))
            )
            self.importances = Memo()
            self.devices = supervisor.executor.devices
            evaluator = Evaluator(
                self.store, self.library, settings.data_dir / EVALUATIONS, lambda: supervisor.busy
            )
            self.evaluator = opened.enter_context(closing(evaluator))
            self.variants = opened.enter_context(
                closing(VariantRunner(self.store, self.library, self._scratch, lambda: supervisor.busy))
            )
            self.backbones = opened.enter_context(
                closing(BackboneLibrary(self.store, settings, self._scratch))
            )
            self.conversions = opened.enter_context(closing(TaskQueue("ONNX import", at_once=3)))
            self.store.keep_reserve()
            self._opened = opened.pop_all()

    def _open_executor(self, settings: Settings, wake: Callable[[], None]) -> Executor:
        if settings.ray is None:
            return LocalExecutor(settings.workers)
        from app.cluster.executor import RayExecutor  # Only a server with a cluster needs it.

        return RayExecutor(settings.ray, settings.workers, self.store, self.library, wake)

    @contextmanager
    def scratch_folder(self) -> Iterator[Path]:
        """Yields a folder for one request's files, on the same disk as the datasets."""
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            yield Path(folder)

    @contextmanager
    def scratch_file(self) -> Iterator[Path]:
        """Yields a name for a file that one request may turn out to need."""
        path = self._scratch / uuid.uuid4().hex
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)

    def close(self) -> None:
        self.closing.set()
        self._opened.close()
