"""The data and the network of an assignment, and trainers over them."""

import gc
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cached_property, lru_cache, partial

import numpy as np

from app.data.dataset import Dataset
from app.jobs.controls import augmenter_for, make_controls
from app.jobs.decode_cache import with_decode_cache
from app.jobs.feature_cache import NoRoomError
from app.jobs.frozen_features import FrozenFeatures
from app.jobs.messages import Assignment, FeatureProgress, FeaturesReady, Notice
from app.learning.labelled_data import LabelledData
from app.learning.runtime import batch_size_for
from app.learning.samples import Samples
from app.learning.target_encoding import target_encoded_inputs, training_examples
from app.learning.weight_remapping import remap_weights
from engine.backends import open_backend, precisions_of
from engine.backends.base import Backend
from engine.backends.cuda.probe import find_gpus
from engine.backends.mesh import Mesh
from engine.document.origins import renamed
from engine.kernels.dtypes import Precision
from engine.train import Examples, Trainer
from engine.train.frozen_prefix import Cut, find_cut
from engine.train.replica import Replica


class TrainingSetup:
    def __init__(self, assignment: Assignment, mesh: Mesh | None) -> None:
        recipe, self._settings, self._mesh = assignment.recipe, assignment.settings, mesh
        if not (recipe.preprocessing and recipe.holdout):
            raise ValueError("a job's recipe is complete")
        self.preprocessing, self.objective = recipe.preprocessing, recipe.objective
        labelled = LabelledData(
            Dataset.load(assignment.dataset), self.preprocessing.targets.values(), self.preprocessing.timeline
        )
        self.training, self.validation = recipe.holdout.split(labelled)
        self._assignment, self._held = assignment, ExitStack()
        self._features: FrozenFeatures | None = None
        self.network = recipe.stored_network(assignment.graph)
        self.network.initialize(self._settings.seed)
        if assignment.state:
            self.network.set_states(assignment.weights)
        elif assignment.weights:
            weights = renamed(assignment.weights, recipe.renames)
            self.network.set_states(remap_weights(weights, recipe.moves, self.network), strict=False)

    def cache_features(
        self, threads: Callable[[], int | None]
    ) -> Iterator[FeatureProgress | FeaturesReady | Notice]:
        """Runs the frozen prefix, if one pays, on the rows that the cache lacks. Trainers then skip it."""
        if not (cut := self._cut):
            return
        opened = lru_cache(1)(partial(open_backend, self._settings.device, precision=self._precision))
        is_accelerator = opened(first_threads := threads()).is_accelerator

        def backend() -> Backend:
            return opened(first_threads if is_accelerator else threads())

        dataset = self.training.dataset
        try:
            features = FrozenFeatures(cut, self._assignment, dataset, self.preprocessing, backend, self._held)
            yield from features.fill(np.union1d(self.training.rows, self.validation.rows))
            self._features = features
        except (NoRoomError, OSError) as error:
            self._held.close()
            cause = f"Their features cannot be kept ({error})." if isinstance(error, OSError) else error
            yield Notice(f"The frozen layers run again in every epoch, which is slower. {cause}")
        yield from map(Notice, backend().notes)
        opened.cache_clear()
        gc.collect()  # A GPU's memory is free again before the trainer budgets it.

    def examples(self, samples: Samples, *, for_training: bool = False) -> Examples:
        """Returns what a trainer, or its predictor, reads for some samples."""
        encode = (
            partial(training_examples, self.preprocessing) if for_training else self.preprocessing.examples
        )
        features, scratch = self._features, self._assignment.scratch
        examples = encode(samples, scratch, without=features.replaced_inputs if features else ())
        # Every row of the job gets an equal part of the cache. Each replica has its own training rows.
        rows = len(self.training) * self._settings.replicas + len(self.validation)
        examples = with_decode_cache(examples, scratch, len(samples) / rows)
        return features.examples(examples, samples) if features else examples

    def close(self) -> None:
        """Lets the cache evict its features."""
        self._held.close()

    @cached_property
    def _cut(self) -> Cut | None:
        return find_cut(self.network, self._settings.freeze, self._varying_inputs())

    def _varying_inputs(self) -> set[str]:
        """Returns the inputs whose values depend on more than the recipe and one row of the dataset."""
        augmenter = augmenter_for(self._settings, self.preprocessing)
        windowed = {name for name, encoder in self.preprocessing.inputs.items() if encoder.windowed}
        return {
            *(augmenter.pictures if augmenter else ()),
            *windowed,
            *target_encoded_inputs(self.preprocessing),
        }

    @cached_property
    def _examples(self) -> Examples:
        return self.examples(self.training, for_training=True)

    @property
    def _precision(self) -> Precision:
        """The data folder may have moved to a machine without the job's own since the job began."""
        asked = self._settings.precision
        return asked if asked in precisions_of(self._settings.device) else "fp32"

    def new_trainer(self, threads: int | None) -> Trainer:
        """Returns a trainer at the job's first step."""
        settings, precision = self._settings, self._precision
        trainer = (partial(Replica, self._mesh) if self._mesh else Trainer)(
            self._features.suffix if self._features else self.network,
            self._examples,
            loss=self.objective,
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
        return trainer

    def with_threads(self, trainer: Trainer, threads: int | None) -> Trainer:
        """Returns a trainer that continues on another number of threads, which changes no result."""
        self.network.set_states(trainer.weights())
        successor = self.new_trainer(threads)
        successor.restore(trainer.state())
        return successor
