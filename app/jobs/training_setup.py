"""Sets up an assignment's data, network and trainer, alike for a lone worker, a leader and a follower."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from app.data.dataset import Dataset
from app.jobs import replicas
from app.jobs.controls import augmenter_for, make_controls
from app.jobs.decode_cache import with_decode_cache
from app.jobs.frozen_features import FrozenFeatures, find_frozen_prefix
from app.jobs.messages import Arrays, Assignment, Event, Notice
from app.learning.labelled_data import LabelledData
from app.learning.runtime import batch_size_for
from app.learning.samples import Samples
from app.learning.target_encoding import training_examples
from app.learning.weight_remapping import remap_weights
from engine.backends import precisions_of
from engine.backends.cuda.probe import find_gpus
from engine.backends.mesh import Mesh
from engine.document.origins import renamed
from engine.kernels.dtypes import Precision
from engine.train import Examples, Trainer
from engine.train.replica import Replica


class TrainingSetup:
    """Holds what a worker trains with. Call `cache_features` first, as it decides what the trainer runs."""

    trainer: Trainer

    def __init__(self, assignment: Assignment, mesh: Mesh | None) -> None:
        self.assignment, self.settings, self.mesh = assignment, assignment.settings, mesh
        recipe = assignment.recipe
        if not (recipe.preprocessing and recipe.holdout):
            raise ValueError("a job's recipe is complete")
        self.preprocessing = recipe.preprocessing
        labelled = LabelledData(
            Dataset.load(assignment.dataset), self.preprocessing.targets.values(), self.preprocessing.timeline
        )
        self.training, self.validation = recipe.holdout.split(labelled)
        self.network = recipe.stored_network(assignment.graph)
        self.network.initialize(self.settings.seed)
        if assignment.state:
            self.network.set_states(assignment.weights)
        elif assignment.weights:
            weights = renamed(assignment.weights, recipe.renames)
            self.network.set_states(remap_weights(weights, recipe.moves, self.network), strict=False)
        if mesh:
            replicas.share_weights(mesh, self.network)
        # The data folder may have moved to a machine without the job's precision since the job began.
        asked = self.settings.precision
        self._precision: Precision = asked if asked in precisions_of(self.settings.device) else "fp32"
        self._cut = find_frozen_prefix(self.network, self.settings, self.preprocessing)
        self._features: FrozenFeatures | None = None
        self._threads: int | None = None
        self._notes_sent = 0

    def cache_features(self, threads: Callable[[], int | None]) -> Iterator[Event]:
        """Runs a frozen prefix on the rows that the cache lacks, so that training can skip it."""
        if cut := self._cut:
            rows = np.union1d(self.training.rows, self.validation.rows)
            self._features = FrozenFeatures(cut, self.assignment, self.training.dataset, self.preprocessing)
            if not (yield from self._features.fill(rows, self._precision, threads)):
                self.close()

    def examples(self, samples: Samples, *, for_training: bool = False) -> Examples:
        """Returns what a trainer, or its predictor, reads for some samples."""
        encode = (
            partial(training_examples, self.preprocessing) if for_training else self.preprocessing.examples
        )
        features, scratch = self._features, self.assignment.scratch
        examples = encode(samples, scratch, without=features.replaced_inputs if features else ())
        # Every row of the job gets an equal part of the cache. Each replica has its own training rows.
        rows = len(self.training) * self.settings.replicas + len(self.validation)
        examples = with_decode_cache(examples, scratch, len(samples) / rows)
        return features.examples(examples, samples) if features else examples

    def close(self) -> None:
        """Stops using the cached features, so that the cache may evict them."""
        if self._features:
            self._features.close()
            self._features = None

    def start_trainer(self, threads: int | None, state: Arrays) -> None:
        """Makes the trainer, which resumes from `state` if there is any. A follower gets the leader's."""
        self._examples = self.examples(self.training, for_training=True)
        self._make_trainer(threads, state)
        if self.mesh:
            replicas.share_state(self.mesh, self.trainer)

    def set_threads(self, threads: int | None) -> bool:
        """Moves training to this many threads, which changes no result. Returns whether it had to."""
        if threads == self._threads or self.trainer.runs_ahead:
            return False
        self.network.set_states(self.trainer.weights())
        self._make_trainer(threads, self.trainer.state())
        return True

    def new_notices(self) -> list[Notice]:
        """Returns the trainer's notes since the last call."""
        sent, self._notes_sent = self._notes_sent, len(self.trainer.notes)
        return [Notice(note) for note in self.trainer.notes[sent:]]

    def _make_trainer(self, threads: int | None, state: Arrays) -> None:
        settings, precision = self.settings, self._precision
        trainer = (partial(Replica, self.mesh) if self.mesh else Trainer)(
            self._features.suffix if self._features else self.network,
            self._examples,
            loss=self.assignment.recipe.objective,
            batch_size=settings.batch_size,
            seed=settings.seed,
            shuffle=settings.shuffle,
            # Features are kept at full length, and the batches must not depend on whether they found room.
            length_buckets=settings.length_buckets and not self._cut,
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
        if state:
            trainer.restore(state)
        self.trainer, self._threads = trainer, threads
