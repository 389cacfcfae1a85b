"""An ONNX file to a model and a checkpoint. A child reads it, so its time and memory are not the server's."""

import threading
from collections.abc import Mapping
from pathlib import Path

from app.background.tasks import Task, TaskQueue
from app.checkpoints import files as checkpoint_files
from app.checkpoints.onnx_conversion import convert
from app.errors import Refusal
from app.store import Store
from app.store.models import SavedModel
from app.store.tables import CheckpointRow

MIN_SECONDS = 30
BYTES_PER_SECOND = 2_000_000  # far slower than any real model is read


def import_onnx(
    store: Store, queue: TaskQueue, path: Path, companions: Mapping[str, Path], name: str
) -> tuple[SavedModel, CheckpointRow]:
    """Converts the file into one beside `path`, waits for that, and stores the result."""
    converted = path.with_suffix(".safetensors")
    size = sum(each.stat().st_size for each in (path, *companions.values()))
    seconds = MIN_SECONDS + size // BYTES_PER_SECOND
    too_slow = Refusal(
        f"This ONNX model was still being read after {seconds:,} seconds, "
        "which is the limit for a file of its size."
    )

    def work(task: Task) -> None:
        limit = threading.Timer(seconds, task.stop, [too_slow])
        limit.start()
        try:
            task.call(convert, path, companions, converted, name)
        finally:
            limit.cancel()

    with queue.room():
        task = queue.submit(Task(path, work))
    task.wait()
    return checkpoint_files.import_model(store, converted)
