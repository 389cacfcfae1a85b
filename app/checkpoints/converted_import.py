"""Imports a model from another format. A child converts it, so its time and memory are not the server's."""

import threading
from collections.abc import Callable, Iterable
from pathlib import Path

from app.background.tasks import Task, TaskQueue
from app.checkpoints import files as checkpoint_files
from app.data.uploads import ReportProgress
from app.errors import Refusal
from app.store import Store
from app.store.models import SavedModel
from app.store.tables import CheckpointRow

MIN_SECONDS = 30
BYTES_PER_SECOND = 2_000_000  # far slower than any real model is read

Convert = Callable[[Path, ReportProgress], None]
"""Writes a safetensors file like our own downloads to the path."""


def import_converted(
    store: Store, queue: TaskQueue, convert: Convert, uploaded: Iterable[Path], scratch: Path
) -> tuple[SavedModel, CheckpointRow]:
    """Converts the uploaded files into one in `scratch`, waits for that, and stores the result."""
    converted = scratch / "converted.safetensors"
    seconds = MIN_SECONDS + sum(each.stat().st_size for each in uploaded) // BYTES_PER_SECOND
    too_slow = Refusal(
        f"This model was still being read after {seconds:,} seconds, which is the limit for its size."
    )

    def work(task: Task) -> None:
        limit = threading.Timer(seconds, task.stop, [too_slow])
        limit.start()
        try:
            task.call(convert, converted)
        finally:
            limit.cancel()

    with queue.room():
        task = queue.submit(Task(converted, work))
    task.wait()
    return checkpoint_files.import_model(store, converted)
