"""The server's side of evaluations: one runs at a time, in a process of its own, into a folder of its own."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path
from shutil import rmtree
from typing import Any

from app.background.process import Child, ChildDiedError
from app.data.library import Library
from app.errors import Conflict, Refusal
from app.evaluations.results import Results, Source, describe_heads
from app.evaluations.running import Assignment, run_evaluation
from app.inference.evaluating import Evaluating, rows_to_evaluate
from app.jobs.ancestry import rounded_copies
from app.learning.recipe import Recipe
from app.learning.recipe_codec import load_recipe
from app.store import Store
from app.store.tables import EvaluationRow, Status

logger = logging.getLogger(__name__)

_PREFIX = "evaluation-"
_MAX_DEATHS = 3


class Evaluator:
    def __init__(self, store: Store, library: Library, root: Path, is_training: Callable[[], bool]) -> None:
        self._store, self._library, self._root, self._is_training = store, library, root, is_training
        self._queue = ThreadPoolExecutor(1, "evaluator")
        self._recipe = lru_cache(maxsize=8)(self._load_recipe)
        # Opening one may have to read its dataset anew, and a page asks many questions of it.
        self._results = lru_cache(maxsize=2)(lambda evaluation_id: Results(self.source(evaluation_id)))
        self._lock = threading.Lock()
        self._children: dict[int, Child] = {}
        self._is_closing = False
        root.mkdir(exist_ok=True)
        self.sweep()
        for evaluation_id in store.evaluations.requeue():
            self._queue.submit(self._run, evaluation_id)

    def submit(self, checkpoint_id: int, asked: Evaluating) -> EvaluationRow:
        """What would fail for want of a column, a split or preprocessing is refused here."""
        recipe = load_recipe(self._store.checkpoints.get(checkpoint_id).recipe)
        preprocessing = recipe.for_rows(asked.threshold)
        copies = rounded_copies(self._store, self._library, checkpoint_id, asked.dataset_id)
        folder = self._library.folder(asked.dataset_id)
        split, samples, warnings = rows_to_evaluate(recipe, folder, replace(asked, copies=copies))
        preprocessing.examples(samples[:1])
        settled = asdict(asked) | {"split": split, "rows": len(samples), "warnings": warnings}
        del settled["copies"]
        evaluation = EvaluationRow(**settled, heads=describe_heads(preprocessing))
        self._store.evaluations.add(evaluation, checkpoint_id)
        self._queue.submit(self._run, evaluation.id)
        return evaluation

    def source(self, evaluation_id: int) -> Source:
        row = self._store.evaluations.get(evaluation_id)
        if row.status == Status.FAILED:
            raise Conflict(f"Evaluation {row.id} failed, so it has no results. {row.error}")
        if row.status != Status.SUCCEEDED:
            raise Conflict(f"Evaluation {row.id} is {row.status}. Wait until its `status` is `succeeded`.")
        return Source(
            self._recipe(row.id), row.threshold, self._library.folder(row.dataset_id), self._folder(row.id)
        )

    def results(self, evaluation_id: int) -> Results:
        self._store.evaluations.get(evaluation_id)  # It may have been deleted since it was opened.
        return self._results(evaluation_id)

    def delete(self, evaluation_id: int) -> None:
        """This also cancels it."""
        self._store.evaluations.delete(evaluation_id)
        self.sweep()

    def sweep(self) -> None:
        """Stop and remove what belongs to no evaluation."""
        self._results.cache_clear()  # A file that is still mapped keeps its space.
        # Listed before the store is asked, so that what starts in between is not taken for a stray.
        folders = list(self._root.glob(f"{_PREFIX}*"))
        with self._lock:
            children = dict(self._children)
        known = self._store.evaluations.unfailed()
        for evaluation_id in children.keys() - known:
            children[evaluation_id].kill()
        for folder in folders:
            number = folder.name.removeprefix(_PREFIX)
            if number.isdecimal() and int(number) not in known:
                rmtree(folder, ignore_errors=True)

    def close(self) -> None:
        """What is unfinished stays so in the store, and runs again at the next start."""
        with self._lock:
            self._is_closing = True
            for child in self._children.values():
                child.kill()
        self._queue.shutdown(cancel_futures=True)

    def _run(self, evaluation_id: int) -> None:
        folder, evaluations = self._folder(evaluation_id), self._store.evaluations
        try:
            rmtree(folder, ignore_errors=True)
            if (row := evaluations.claim(evaluation_id)) is None:
                return
            scores = self._persist(row)
            if not evaluations.change(row.id, status=Status.SUCCEEDED, progress=1.0, **scores):
                rmtree(folder, ignore_errors=True)
            return
        except Refusal as refusal:
            error = str(refusal)
        except ChildDiedError as death:
            error = f"The process that was evaluating this {death}."
        except Exception as fault:
            logger.exception("Evaluation %d failed.", evaluation_id)
            error = f"The server failed with {type(fault).__name__}. Its log has the details."
        rmtree(folder, ignore_errors=True)
        if not self._is_closing:
            evaluations.fail(evaluation_id, error)

    def _persist(self, row: EvaluationRow) -> dict[str, Any]:
        """Start over when its process dies, unless it was killed on purpose."""
        for _ in range(_MAX_DEATHS - 1):
            try:
                return self._follow(row)
            except ChildDiedError as death:
                if self._is_closing or not self._store.evaluations.change(row.id, progress=0.0):
                    raise
                logger.warning("Evaluation %d: Its process %s. It starts over.", row.id, death)
                rmtree(self._folder(row.id), ignore_errors=True)
        return self._follow(row)

    def _follow(self, row: EvaluationRow) -> dict[str, Any]:
        with closing(Child(run_evaluation)) as child:
            with self._lock:
                self._children[row.id] = child
                if self._is_closing:
                    child.kill()
            try:
                child.send(self._assignment(row))
                while isinstance(message := child.receive(), float):
                    if not self._store.evaluations.change(row.id, durable=False, progress=message):
                        child.kill()
            finally:
                with self._lock:
                    del self._children[row.id]
        if isinstance(message, Refusal):
            raise message
        return dict(message)

    def _assignment(self, row: EvaluationRow) -> Assignment:
        assert row.checkpoint_id is not None  # An unfinished evaluation holds on to it.
        checkpoint = self._store.checkpoints.get(row.checkpoint_id)
        copies = rounded_copies(self._store, self._library, checkpoint.id, row.dataset_id)
        return Assignment(
            Evaluating(row.dataset_id, row.split, row.batch_size, row.threshold, copies),
            self._store.models.get(checkpoint.model_id, checkpoint.model_version).graph,
            load_recipe(row.recipe),
            self._store.checkpoints.open(checkpoint.id).for_child(),
            self._library.folder(row.dataset_id),
            self._folder(row.id),
            threads=1 if self._is_training() else None,
        )

    def _load_recipe(self, evaluation_id: int) -> Recipe:
        return load_recipe(self._store.evaluations.recipe(evaluation_id))

    def _folder(self, evaluation_id: int) -> Path:
        return self._root / f"{_PREFIX}{evaluation_id}"
