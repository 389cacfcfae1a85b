"""The data and the network of an assignment, and trainers over them."""

from functools import partial

from app.data.dataset import Dataset
from app.jobs.controls import augmenter_for, make_controls
from app.jobs.messages import Assignment
from app.learning.pool import Pool
from app.learning.runtime import batch_size_for
from app.learning.target_encoding import training_examples
from app.learning.weight_moves import moved
from engine.backends import precisions_of
from engine.backends.cuda.probe import find_gpus
from engine.backends.mesh import Mesh
from engine.document.origins import renamed
from engine.train import Trainer
from engine.train.replica import Replica


class TrainingSetup:
    def __init__(self, assignment: Assignment, mesh: Mesh | None) -> None:
        recipe, self._settings, self._mesh = assignment.recipe, assignment.settings, mesh
        if not (recipe.preprocessing and recipe.holdout):
            raise ValueError("a job's recipe is complete")
        self.preprocessing, self.objective = recipe.preprocessing, recipe.objective
        pool = Pool(
            Dataset.load(assignment.dataset), self.preprocessing.targets.values(), self.preprocessing.timeline
        )
        self.training, self.validation = recipe.holdout.split(pool)
        self._examples = training_examples(self.preprocessing, self.training, assignment.scratch)
        self.network = recipe.stored_network(assignment.graph)
        self.network.initialize(self._settings.seed)
        if assignment.state:
            self.network.set_states(assignment.weights)
        elif assignment.weights:
            weights = renamed(assignment.weights, recipe.renames)
            self.network.set_states(moved(weights, recipe.moves, self.network), strict=False)

    def new_trainer(self, threads: int | None) -> Trainer:
        """Returns a trainer at the job's first step."""
        settings = self._settings
        # The data folder may have moved to another machine since the job began.
        precision = settings.precision if settings.precision in precisions_of(settings.device) else "fp32"
        trainer = (partial(Replica, self._mesh) if self._mesh else Trainer)(
            self.network,
            self._examples,
            loss=self.objective,
            batch_size=settings.batch_size,
            seed=settings.seed,
            shuffle=settings.shuffle,
            freeze=settings.freeze,
            augmenter=augmenter_for(settings, self.preprocessing),
            device=settings.device,
            threads=threads,
            precision=precision,
            prediction_rows=batch_size_for(self.preprocessing),
            **vars(make_controls(settings, settings.extensions)),
        )
        if precision != settings.precision:
            trainer.notes.append(f"This device has no {settings.precision}, so the job goes on in fp32.")
        if settings.device == "auto" and (gpus := find_gpus()).problem and not gpus.found:
            trainer.notes.append(f"This job trains on the CPU. {gpus.problem}")
        return trainer

    def with_threads(self, trainer: Trainer, threads: int | None) -> Trainer:
        """Returns a trainer that continues on another number of threads, which changes no result."""
        self.network.set_states(trainer.weights())
        successor = self.new_trainer(threads)
        successor.restore(trainer.state())
        return successor
