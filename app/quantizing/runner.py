"""Queues int8 variants, which are made one at a time, each in its own process."""

import os
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from app.background.tasks import Task, TaskQueue
from app.checkpoints.files import Download, checked_download, download
from app.checkpoints.thresholds import recipe_in_use
from app.common.disk import reserve
from app.data.library import Library
from app.errors import Conflict, NotFound, Refusal
from app.exporting.downloads import raw_onnx_suffix
from app.inference.held_out import EvaluationOptions, rows_to_evaluate
from app.jobs.parent_lineage import rounded_copies
from app.learning.recipe import Recipe
from app.store import Store
from app.store.chunks import CHUNK_BYTES
from app.store.tables import ACTIVE, CheckpointRow, Part, Status, VariantRow
from engine.formats import StreamedTensor

_ROOM_NEEDED = 5  # times the original's size, for the copies that the quantiser writes
_INSTALL = (
    "The int8 variant needs onnxruntime. Where the server runs, install Layersmith with the extra `int8`: "
    'pip install ".[int8]"'
)


def missing_extra() -> str | None:
    """Returns what to install, if no variant can be made without it."""
    return None if find_spec("onnxruntime") else _INSTALL


class VariantRunner:
    def __init__(
        self, store: Store, library: Library, scratch: Path, is_training: Callable[[], bool]
    ) -> None:
        self._store, self._library, self._scratch, self._is_training = store, library, scratch, is_training
        self._queue = TaskQueue("int8 variant", 1, store.variants, self._task)

    def current(self, checkpoint: CheckpointRow) -> VariantRow | None:
        """Returns the checkpoint's variant, unless the checkpoint's threshold has changed since."""
        variant = self._store.variants.of(checkpoint.id)
        return variant if variant and variant.threshold == checkpoint.threshold else None

    def submit(self, checkpoint: CheckpointRow, dataset_id: int | None, split: str | None) -> VariantRow:
        """Queues a variant in place of the checkpoint's own, unless that is what is asked for."""
        variant = self.current(checkpoint)
        is_kept = variant and dataset_id in (None, variant.dataset_id) and split in (None, variant.split)
        if variant and is_kept and variant.status != Status.FAILED:
            return variant
        if reason := missing_extra():
            raise Refusal(reason)
        recipe = recipe_in_use(checkpoint)
        raw_onnx_suffix(recipe)  # It refuses a model that has no such file.
        dataset_id = dataset_id or self._training_dataset(recipe)
        if dataset_id is None:
            raise Refusal(
                "The dataset that this checkpoint learnt from is not on this server. "
                "Send the `dataset_id` of rows to score the int8 variant on."
            )
        with self._library.reading(dataset_id):
            asked = self._options(checkpoint.id, dataset_id, split)
            split, samples, _ = rows_to_evaluate(recipe, self._library.folder(dataset_id), asked)
            recipe.for_rows(None).examples(samples[:1])
        variant = VariantRow(
            checkpoint_id=checkpoint.id, dataset_id=dataset_id, split=split, threshold=checkpoint.threshold
        )
        with self._queue.room():
            earlier = self._store.variants.of(checkpoint.id)
            self._store.variants.replace(variant)
            self._queue.submit(self._task(variant.id))
        if earlier:
            self._queue.cancel(earlier.id)
        return variant

    def delete(self, checkpoint_id: int) -> None:
        """Deletes a checkpoint's variant, and cancels it if it has not ended."""
        if variant := self._store.variants.of(checkpoint_id):
            self._store.variants.delete(checkpoint_id)
            self._queue.cancel(variant.id)

    def file(self, checkpoint: CheckpointRow) -> Download:
        """Returns the bytes that were scored."""
        variant, lease = self.current(checkpoint), self._store.checkpoints.open(checkpoint.id)
        if variant and variant.status == Status.SUCCEEDED and lease.streams(Part.INT8):
            return checked_download(lease, lambda: iter(lease.streams(Part.INT8)[0].chunks))
        with lease:
            raise Conflict(self._why_no_file(checkpoint, variant))

    def close(self) -> None:
        self._queue.close()

    def _why_no_file(self, checkpoint: CheckpointRow, variant: VariantRow | None) -> str:
        subject = f"The int8 variant of checkpoint {checkpoint.id}"
        if variant and variant.status in ACTIVE:
            return f"{subject} is not scored yet. Wait until its `status` is `succeeded`."
        if variant and variant.error:
            return f"{subject} could not be made. {variant.error}"
        is_outdated = self._store.variants.of(checkpoint.id) is not None
        cause = "was scored at another threshold" if is_outdated else "has not been made and scored"
        advice = missing_extra() or f"Start it with POST /api/checkpoints/{checkpoint.id}/int8."
        return f"{subject} {cause}. {advice}"

    def _training_dataset(self, recipe: Recipe) -> int | None:
        with suppress(NotFound):
            return self._store.datasets.get(recipe.holdout.dataset_id).id if recipe.holdout else None
        return None

    def _options(self, checkpoint_id: int, dataset_id: int, split: str | None) -> EvaluationOptions:
        copies = rounded_copies(self._store, self._library, checkpoint_id, dataset_id)
        return EvaluationOptions(dataset_id, split, None, None, copies)

    def _task(self, variant_id: int) -> Task:
        return Task(variant_id, partial(self._run, variant_id), [self._scratch / f"int8-{variant_id}"])

    def _run(self, variant_id: int, task: Task) -> None:
        variant = self._store.variants.change(variant_id, status=Status.RUNNING, progress=0.0)
        if reason := missing_extra():  # It was submitted to an earlier server.
            raise Refusal(reason)
        checkpoint = self._store.checkpoints.get(variant.checkpoint_id)
        checkpoint.threshold = variant.threshold  # It may have changed since, and may change back.
        recipe, folder = recipe_in_use(checkpoint), task.folders[0]
        task.remove_folders()  # An earlier attempt may have left some.
        folder.mkdir()
        original, made = folder / "original.onnx", folder / "int8.onnx"
        _save(download(self._store, checkpoint, "onnx-raw"), original)
        training_id = self._training_dataset(recipe)
        with self._library.reading(variant.dataset_id):
            comparison = task.call(
                _make_variant,
                original,
                made,
                recipe,
                self._options(checkpoint.id, variant.dataset_id, variant.split),
                self._library.folder(variant.dataset_id),
                self._library.folder(training_id) if training_id else None,
                1 if self._is_training() else None,
            )
        self._publish(variant_id, made, comparison)
        task.remove_folders()

    def _publish(self, variant_id: int, path: Path, comparison: dict[str, Any]) -> None:
        try:
            with self._store.chunks.lease() as lease, path.open("rb") as file:
                chunks = iter(partial(file.read, CHUNK_BYTES), b"")
                content = StreamedTensor("the int8 variant", (path.stat().st_size,), "uint8", chunks)
                self._store.chunks.put(lease, Part.INT8, [(content.name, content, False)])
                self._store.variants.publish(variant_id, lease, comparison)
        finally:
            self._store.chunks.shrink()


def _save(file: Download, path: Path) -> None:
    with closing(file.chunks), path.open("wb") as saved:
        # onnxruntime does not tell a full disk from any other failure to write.
        reserve(saved, _ROOM_NEEDED * file.size)
        saved.writelines(file.chunks)
        saved.truncate()


def _make_variant(*args: Any) -> dict[str, Any]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Otherwise onnxruntime reports each model to its makers.
    from app.quantizing.making import make_variant  # The server never loads onnxruntime, and may lack it.

    try:
        return make_variant(*args)
    except Exception as error:
        if type(error).__module__.startswith("onnxruntime"):  # Its errors have no base of their own.
            raise Refusal(f"onnxruntime cannot quantise or run this model: {error}") from error
        raise
