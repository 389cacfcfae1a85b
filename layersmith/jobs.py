"""Follows and controls jobs and sweeps."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, Self

from layersmith.checkpoints import Checkpoint
from layersmith.connection import Json
from layersmith.errors import LayersmithError
from layersmith.progress import View, showing
from layersmith.resources import UNFINISHED, Collection, Resource, items_of, polls
from layersmith.scores import number, score_line

# Of a job's scores, these are the easiest to read.
_HEADLINES = ("accuracy", "auc", "f1", "r2", "mase", "mae", "iou", "map50", "loss_per_character")


class _Training(Resource):
    """Work that goes on in the server, whatever becomes of this program."""

    status: str
    error: str | None
    model_id: int

    def pause(self) -> Self:
        return self._control("pause")

    def resume(self, **changes: Any) -> Self:
        """Goes on from where it stopped. A job takes a higher number of `epochs`, or another `device`."""
        return self._control("resume", changes)

    def cancel(self) -> Self:
        return self._control("cancel")

    def _control(self, verb: str, body: Json | None = None) -> Self:
        self.json = self._connection.post(f"{self._path}/{verb}", body or None)
        return self

    @property
    def _title(self) -> str:
        return f"{type(self).__name__} {self.id}"

    @contextmanager
    def _waiting(self) -> Iterator[View]:
        """Yields a view. Afterwards it raises unless the work succeeded, and says how to find it again."""
        with showing(self._connection) as view:
            try:
                self.refresh()
                yield view
            except KeyboardInterrupt as interrupt:
                way_back = (
                    f"{self._title} goes on in the server, at {self.url}. "
                    f"`bench.{self._ROUTE[1:]}[{self.id}]` opens it, with `.wait()` and `.cancel()`."
                )
                view.tell(way_back)
                interrupt.add_note(way_back)
                raise
        if self.status != "succeeded":
            raise LayersmithError(self.error or f"{self._title} was {self.status}. It is at {self.url}")


class Job(_Training):
    _ROUTE, _PAGE_ROUTE = "/jobs", "/runs"
    _SHOWN = ("model_name", "status", "epoch")

    model_name: str
    epoch: int
    epochs: int
    warnings: list[str]
    baseline: Json | None
    best_metrics: dict[str, float]
    best_intervals: dict[str, list[float]]

    @property
    def best(self) -> Checkpoint:
        """Returns its best checkpoint so far."""
        checkpoint_id = self.refresh().json["best_checkpoint_id"] or self.json["last_checkpoint_id"]
        if checkpoint_id is None:
            raise LayersmithError(f"{self._title} is {self.status}, and has no checkpoint.")
        return Collection(self._connection, Checkpoint)[checkpoint_id]

    def history(self) -> list[Json]:
        """Returns the metrics of each epoch so far."""
        return list(self._connection.get(f"{self._path}/metrics")["epochs"])

    def strong_baseline(self) -> Json:
        """Returns what boosted trees or a linear model score on the same split, once they are fitted."""
        replies = (self._connection.get(f"{self._path}/strong-baseline") for _ in polls())
        return dict(next(each for each in replies if each["status"] not in UNFINISHED))

    def wait(self) -> Self:
        """Shows its progress until it has succeeded, and raises if it ends in another way."""
        with self._waiting() as view:
            told = list(self.warnings)
            view.tell(*told)
            title = f"{self._title}, {self.json['model_name']}"
            view.follow(title, self.url, self.history, self._headline())
            for _ in self._while(*UNFINISHED):
                view.update(
                    self._state(), self.json["step"] / max(self.epochs * self.json["steps_per_epoch"], 1)
                )
            view.plot()
            view.tell(*(each for each in self.warnings if each not in told), *self._outcome())
        return self

    def _headline(self) -> str:
        monitors = self.json["monitors"]
        return next((f"val_{each}" for each in _HEADLINES if f"val_{each}" in monitors), self.json["monitor"])

    def _state(self) -> str:
        if self.status == "queued":
            return str(self.json["waiting_for"] or "Queued")
        if not self.json["step"]:
            return "Running the frozen layers" if self.json["feature_progress"] else "Starting"
        parts = [f"Epoch {min(self.epoch + 1, self.epochs):,} of {self.epochs:,}"]
        if (metric := self._headline()) in self.json["last_metrics"]:
            parts.append(f"{metric} {number(self.json['last_metrics'][metric])}")
        if seconds := self.json["seconds_left"]:
            parts.append(f"{timedelta(seconds=round(seconds))} left")
        return ", ".join(parts)

    def _outcome(self) -> list[str]:
        rows, scores = self.json["validation_rows"], self.best_metrics
        if self.status != "succeeded" or not rows:
            return []
        names = [each for each in dict.fromkeys([self._headline(), self.json["monitor"]]) if each in scores]
        lines = (
            score_line(each, scores[each], self.best_intervals.get(each), self.baseline) for each in names
        )
        return [f"The checkpoint of epoch {scores['epoch']:,}, on {rows:,} held-out rows:", *lines]


class Sweep(_Training):
    _ROUTE, _PAGE_ROUTE = "/sweeps", "/searches"
    _SHOWN = ("name", "status", "metric", "best_score")

    name: str
    trials: int
    metric: str
    best_job_id: int | None
    best_score: float | None

    @property
    def best(self) -> Checkpoint:
        """Returns the best checkpoint of the best trial so far."""
        if (job_id := self.refresh().best_job_id) is None:
            raise LayersmithError(f"{self._title} is {self.status}, and no trial has ended with a score.")
        return Collection(self._connection, Job)[job_id].best

    def results(self) -> list[Json]:
        """Returns each trial's `values`, `status` and `score`, oldest first."""
        return items_of(self._connection, f"{self._path}/trials")

    def wait(self) -> Self:
        """Shows its progress until it has succeeded, and raises if it ends in another way."""
        with self._waiting() as view:
            view.follow(f"{self._title}, {self.name}", self.url)
            for _ in self._while(*UNFINISHED):
                ended = sum(
                    self.json["counts"][each] for each in ("succeeded", "stopped", "failed", "cancelled")
                )
                view.update(f"{ended:,} of {self.trials:,} trials. {self._leader()}", ended / self.trials)
            view.tell(*filter(None, [self._leader()]))
        return self

    def _leader(self) -> str:
        if self.best_score is None:
            return ""
        return f"The best is job {self.best_job_id}, with {self.metric} {number(self.best_score)}."
