"""Queues evaluations, which run one at a time, each in its own process and into its own folder."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import lru_cache, partial
from pathlib import Path
from shutil import rmtree

from app.background.tasks import Task, TaskQueue
from app.data.library import Library
from app.errors import Conflict
from app.evaluations.evaluate import evaluate_and_keep
from app.evaluations.results import ResultFiles, Results, describe_heads
from app.inference.held_out import EvaluationOptions, rows_to_evaluate
from app.inference.scoring import open_model
from app.jobs.parent_lineage import rounded_copies
from app.learning.lineage import Lineage
from app.learning.recipe_codec import load_recipe
from app.store import Store
from app.store.tables import EvaluationRow, Status

_PREFIX = "evaluation-"


class Evaluator:
    def __init__(self, store: Store, library: Library, root: Path, is_training: Callable[[], bool]) -> None:
        self._store, self._library, self._root, self._is_training = store, library, root, is_training
        self._recipe = lru_cache(maxsize=8)(lambda key: load_recipe(store.evaluations.recipe(key)))
        # Opening one may have to read its dataset anew, and a page asks many questions of it.
        self._results = lru_cache(maxsize=2)(lambda evaluation_id: Results(self.result_files(evaluation_id)))
        root.mkdir(exist_ok=True)
        self._queue = TaskQueue("evaluation", 1, store.evaluations, self._task)
        self.sweep()

    def submit(self, checkpoint_id: int, asked: EvaluationOptions) -> EvaluationRow:
        """Queues an evaluation, or refuses one that lacks a column, a split or preprocessing."""
        checkpoint = self._store.checkpoints.get(checkpoint_id)
        if (
            asked.threshold is None
        ):  # It is stored, so that the results stay true if the checkpoint's changes.
            asked = replace(asked, threshold=checkpoint.threshold)
        recipe = load_recipe(checkpoint.recipe)
        preprocessing = recipe.for_rows(asked.threshold)
        copies = rounded_copies(self._store, self._library, checkpoint_id, asked.dataset_id)
        folder = self._library.folder(asked.dataset_id)
        split, samples, warnings = rows_to_evaluate(recipe, folder, replace(asked, copies=copies))
        preprocessing.examples(samples[:1])
        settled = asdict(asked) | {"split": split, "rows": len(samples), "warnings": warnings}
        del settled["copies"]
        evaluation = EvaluationRow(**settled, heads=describe_heads(preprocessing))
        with self._queue.room():
            self._store.evaluations.add(evaluation, checkpoint_id)
            self._queue.submit(self._task(evaluation.id, copies))
        return evaluation

    def result_files(self, evaluation_id: int) -> ResultFiles:
        row = self._store.evaluations.get(evaluation_id)
        if row.status == Status.FAILED:
            raise Conflict(f"Evaluation {row.id} failed, so it has no results. {row.error}")
        if row.status != Status.SUCCEEDED:
            raise Conflict(f"Evaluation {row.id} is {row.status}. Wait until its `status` is `succeeded`.")
        return ResultFiles(
            self._recipe(row.id), row.threshold, self._library.folder(row.dataset_id), self._folder(row.id)
        )

    def results(self, evaluation_id: int) -> Results:
        self._store.evaluations.get(evaluation_id)  # It may have been deleted since it was opened.
        return self._results(evaluation_id)

    def delete(self, evaluation_id: int) -> None:
        """Deletes an evaluation, and cancels it if it has not ended."""
        self._store.evaluations.delete(evaluation_id)
        self.sweep()

    def sweep(self) -> None:
        """Stops and removes what belongs to no evaluation."""
        self._results.cache_clear()  # A file that is still mapped keeps its space.
        # Listed before the store is asked, so that what starts in between is not taken for a stray.
        folders, tasks = list(self._root.glob(f"{_PREFIX}*")), self._queue.tasks()
        known = self._store.evaluations.unfailed()
        for evaluation_id in tasks.keys() - known:
            self._queue.cancel(evaluation_id)
        for folder in folders:
            number = folder.name.removeprefix(_PREFIX)
            if number.isdecimal() and int(number) not in known:
                rmtree(folder, ignore_errors=True)

    def close(self) -> None:
        self._queue.close()

    def _task(self, evaluation_id: int, copies: Lineage | None = None) -> Task:
        return Task(evaluation_id, partial(self._run, evaluation_id, copies), [self._folder(evaluation_id)])

    def _run(self, evaluation_id: int, copies: Lineage | None, task: Task) -> None:
        task.remove_folders()  # An earlier attempt may have left some.
        row = self._store.evaluations.change(evaluation_id, status=Status.RUNNING, progress=0.0)
        assert row.checkpoint_id is not None  # An unfinished evaluation holds on to it.
        checkpoint = self._store.checkpoints.get(row.checkpoint_id)
        if copies is None:  # It was submitted to an earlier server.
            copies = rounded_copies(self._store, self._library, checkpoint.id, row.dataset_id)
        graph = self._store.models.get(checkpoint.model_id, checkpoint.model_version).graph
        weights = self._store.checkpoints.open(checkpoint.id).for_child()
        found = task.call(
            evaluate_and_keep,
            partial(open_model, graph, self._recipe(row.id), weights, 1 if self._is_training() else None),
            EvaluationOptions(row.dataset_id, row.split, row.batch_size, row.threshold, copies),
            self._library.folder(row.dataset_id),
            self._folder(row.id),
            memory_advice="Lower `batch_size`.",
        )
        scores = {"metrics": found["metrics"], "baseline": found["baseline"]}
        self._store.evaluations.change(row.id, status=Status.SUCCEEDED, progress=1.0, **scores)

    def _folder(self, evaluation_id: int) -> Path:
        return self._root / f"{_PREFIX}{evaluation_id}"
