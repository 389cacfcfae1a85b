"""The parts of a running server, opened and closed together."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from shutil import rmtree

from filelock import FileLock, Timeout

from app.checkpoints.scorer import Scorer
from app.data.library import Library
from app.errors import Conflict, Refusal
from app.evaluations.evaluator import Evaluator
from app.jobs.supervisor import Supervisor
from app.pretrained.shelf import Shelf
from app.settings import Settings
from app.store import Store
from app.watchdog import Watchdog

_LOCK = "server.lock"


class Workbench:
    def __init__(self, settings: Settings) -> None:
        self.closing = threading.Event()
        self._scratch = settings.data_dir / ".layersmith-scratch"
        Watchdog.patience = settings.hang_seconds
        with ExitStack() as opened:
            opened.enter_context(_own(settings.data_dir))
            self.store = opened.enter_context(closing(Store(settings.data_dir / "layersmith.db")))
            rmtree(self._scratch, ignore_errors=True)
            self._scratch.mkdir(exist_ok=True)
            self.library = opened.enter_context(closing(Library(self.store, settings.data_dir / "datasets")))
            # Two processes, so that a prediction does not wait behind a long evaluation either.
            self.predictions = opened.enter_context(closing(Scorer(self.store)))
            self.evaluations = opened.enter_context(closing(Scorer(self.store)))
            # An explanation takes too long for the first, and is too eagerly awaited for the second.
            self.explanations = opened.enter_context(closing(Scorer(self.store)))
            self.predictions.warm_up()
            supervisor = Supervisor(self.store, self.library, self._scratch, settings)
            self.supervisor = opened.enter_context(closing(supervisor))
            evaluator = Evaluator(
                self.store, self.library, settings.data_dir / "evaluations", lambda: supervisor.busy
            )
            self.evaluator = opened.enter_context(closing(evaluator))
            self.backbones = opened.enter_context(closing(Shelf(self.store, settings, self._scratch)))
            self._opened = opened.pop_all()

    @contextmanager
    def scratch_folder(self) -> Iterator[Path]:
        """A folder for one request's files, on the same disk as the datasets."""
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            yield Path(folder)

    def close(self) -> None:
        self.closing.set()
        self._opened.close()


def check_unowned(folder: Path) -> None:
    """Refuse a folder that another server is using, and make nothing."""
    if (folder / _LOCK).exists():
        with _own(folder):
            pass


@contextmanager
def _own(folder: Path) -> Iterator[None]:
    """A second server would sweep away what the first is still writing."""
    lock = FileLock(folder / _LOCK, blocking=False, thread_local=False)
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)  # Else the machine's other users need no token.
        lock.acquire()
    except Timeout:
        raise Conflict(f"Another server is using {folder}. Stop it, or give another --data-dir.") from None
    except OSError as error:
        raise Refusal(f"Cannot write to {folder}: {error.strerror}. Give another --data-dir.") from error
    try:
        yield
    finally:
        lock.release()
