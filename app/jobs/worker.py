"""Training: a function from an assignment to events. Keep its imports light, so that it starts fast."""

import math
import time
import traceback
from collections.abc import Callable, Iterator

from app.data.dataset import Dataset
from app.errors import Refusal
from app.jobs.controls import controls
from app.jobs.messages import Assignment, Ended, Event, Orders, Progress, Snapshot, Started, StoppedEarly
from app.jobs.metrics import higher_is_better, measure, watched
from app.process import Channel
from engine.errors import EngineError
from engine.train import Diverged, Examples, Trainer, make_loss

# One call into the engine lasts about this long, which is how soon an order is heard.
_SECONDS_PER_CALL = 0.2


def serve(channel: Channel) -> None:
    """The main function of a local worker process."""
    assignment: Assignment = channel.receive()
    orders: Orders = channel.receive()

    def latest_orders() -> Orders:
        nonlocal orders
        orders = [orders, *channel.waiting()][-1]
        return orders

    for event in train(assignment, latest_orders):
        channel.send(event)


def train(assignment: Assignment, orders: Callable[[], Orders]) -> Iterator[Event]:
    """Train until the last epoch, an early stop, an order to stop, or a failure."""
    error = None
    try:
        yield from _Run(assignment, orders).events()
    except Diverged as divergence:
        unscaled = not assignment.spec["data"]["normalize"]
        error = f"{divergence} Turning `data.normalize` on may help too." if unscaled else str(divergence)
    except (Refusal, EngineError) as refusal:
        error = str(refusal)
    except MemoryError:
        error = "There is not enough memory to train. Try a smaller `batch_size` or a smaller model."
    except Exception as fault:
        traceback.print_exc()
        error = f"Training failed unexpectedly with {fault!r}. The server's log has the details."
    yield Ended(error)


class _Run:
    def __init__(self, assignment: Assignment, orders: Callable[[], Orders]) -> None:
        recipe, self._spec, self._orders = assignment.recipe, assignment.spec, orders
        if not (recipe.preprocessing and recipe.holdout and recipe.loss):
            raise ValueError("a job's recipe is complete")
        self._preprocessing, self._loss = recipe.preprocessing, make_loss(recipe.loss)
        self._dataset = Dataset.load(assignment.dataset)
        rows, self._validation_rows = recipe.holdout.split(self._dataset, self._preprocessing.target)
        self._examples = Examples(
            self._preprocessing.encode(self._dataset, rows, assignment.scratch),
            {self._preprocessing.output: self._preprocessing.target.encode(self._dataset, rows)},
        )
        self._network = recipe.network(assignment.graph)
        self._network.initialize(self._spec["seed"])
        if assignment.weights:
            self._network.set_states(assignment.weights, strict=bool(assignment.state))
        self._threads = orders().threads
        self._trainer = self._new_trainer()
        if assignment.state:
            self._trainer.restore(assignment.state)
        self._steps_per_call = 1
        self._start_epoch()

    def events(self) -> Iterator[Event]:
        yield Started(self._trainer.backend)
        while self._trainer.epoch < self._spec["epochs"]:
            if self._trainer.should_stop:
                yield StoppedEarly()
                return
            orders = self._orders()
            if orders.stop:
                if self._rows:
                    yield self._snapshot({})
                return
            if orders.threads != self._threads:
                self._move_to(orders.threads)
            yield self._advance()

    def _new_trainer(self) -> Trainer:
        settings = {key: self._spec[key] for key in ("batch_size", "seed", "shuffle", "device", "freeze")}
        return Trainer(
            self._network,
            self._examples,
            loss=self._loss,
            threads=self._threads,
            **settings,
            **controls(self._spec),
        )

    def _move_to(self, threads: int | None) -> None:
        """Take more or fewer cores. The results do not depend on how many."""
        self._network.set_states(self._trainer.weights())
        state = self._trainer.state()
        self._threads = threads
        self._trainer = self._new_trainer()
        self._trainer.restore(state)

    def _start_epoch(self) -> None:
        self._rows, self._seconds = 0, 0.0

    def _advance(self) -> Progress | Snapshot:
        trainer, start, first_step = self._trainer, time.perf_counter(), self._trainer.step
        progress = trainer.advance(self._steps_per_call)
        seconds = time.perf_counter() - start
        self._rows += progress.rows
        self._seconds += seconds
        self._steps_per_call = math.ceil((trainer.step - first_step) * _SECONDS_PER_CALL / seconds)
        if not progress.epoch_finished:
            speed = self._rows / self._seconds
            return Progress(trainer.epoch, trainer.step, trainer.steps_per_epoch, progress.loss, speed)
        metrics = {"lr": progress.lr, "loss": progress.loss} | (
            {} if progress.accuracy is None else {"accuracy": progress.accuracy}
        )
        metrics |= self._validate()
        name = watched(self._spec["monitor"], validated=bool(len(self._validation_rows)))
        trainer.observe(metrics[name], higher_is_better(name))
        snapshot = self._snapshot(
            {"seconds": self._seconds - seconds + time.perf_counter() - start, **metrics}
        )
        self._start_epoch()
        return snapshot

    def _validate(self) -> dict[str, float]:
        if not len(self._validation_rows):
            return {}
        predictor = self._trainer.predictor
        scores = measure(predictor, self._preprocessing, self._loss, self._dataset, self._validation_rows)
        if not all(map(math.isfinite, scores.values())):
            raise Diverged("the validation loss is", self._trainer.epoch)
        return {f"val_{name}": score for name, score in scores.items()}

    def _snapshot(self, metrics: dict[str, float]) -> Snapshot:
        trainer, weights = self._trainer, self._trainer.weights()
        trainable = frozenset(spec.name for spec in self._network.state_specs() if spec.trainable)
        speed = self._rows / self._seconds
        return Snapshot(trainer.epoch, trainer.step, metrics, speed, weights, trainable, trainer.state())
