"""Sets up an assignment's data, network and trainer, alike for a lone worker, a leader and a follower."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from app.data.dataset import Dataset
from app.jobs import replicas
from app.jobs.controls import augmenter_for, make_controls
from app.jobs.decode_cache import with_decode_cache
from app.jobs.frozen_features import FrozenFeatures, find_frozen_prefix
from app.jobs.messages import Arrays, Assignment, Event, Notice
from app.learning.forecasts.shortening import shortened
from app.learning.labelled_data import LabelledData
from app.learning.out_of_fold import OutOfFold
from app.learning.runtime import batch_size_for
from app.learning.samples import Samples
from app.learning.target_encoding import member_examples, training_examples
from app.learning.training_windows import with_training_windows
from app.learning.weight_remapping import remap_weights
from engine.backends import precisions_of
from engine.backends.cuda.probe import find_gpus
from engine.backends.mesh import Mesh
from engine.core.session import Session
from engine.document.origins import renamed
from engine.kernels.dtypes import Precision
from engine.layers.ensemble import of_member
from engine.layers.network import Network
from engine.train import Examples, Trainer
from engine.train.accumulation import AccumulatingTrainer
from engine.train.ensemble_trainer import AnyTrainer, EnsembleTrainer, is_small, member_seed
from engine.train.freezing import frozen_names
from engine.train.frozen_prefix import Suffix
from engine.train.generation import probe_causal
from engine.train.replica import Replica


class TrainingSetup:
    """Holds what a worker trains with. Call `cache_features` first, as it decides what the trainer runs."""

    trainer: AnyTrainer

    def __init__(self, assignment: Assignment, mesh: Mesh | None) -> None:
        self.assignment, self.settings, self.mesh = assignment, assignment.settings, mesh
        recipe = assignment.recipe
        if not (recipe.preprocessing and recipe.holdout):
            raise ValueError("a job's recipe is complete")
        self.preprocessing = recipe.preprocessing
        labelled = self._labelled = LabelledData(
            Dataset.load(assignment.dataset), self.preprocessing.targets.values(), self.preprocessing.timeline
        )
        training, validation = recipe.holdout.split(labelled)
        self.training = self.preprocessing.cut(training, for_training=True)
        self.validation = self.preprocessing.cut(validation)
        self._holdout, self.ensemble = recipe.holdout, recipe.stored_ensemble(assignment.graph)
        self.network = self.ensemble.networks[0]
        """This is the only network, or the first member of several that differ only in their weights."""
        self.ensemble.initialize(self.settings.seed)
        if self.preprocessing.continues_text:
            probe_causal(self.network)
        if assignment.state:
            self.ensemble.set_states(assignment.weights)
        elif assignment.weights:
            self._start_from(assignment.weights)
        if mesh:
            replicas.share_weights(mesh, self.ensemble)
        # The data folder may have moved to a machine without the job's precision since the job began.
        asked = self.settings.precision
        self._precision: Precision = asked if asked in precisions_of(self.settings.device) else "fp32"
        self._cut = find_frozen_prefix(self.network, self.settings, self.preprocessing)
        self._features: FrozenFeatures | None = None
        self._threads: int | None = None
        self._notes_sent = 0

    def cache_features(self, threads: Callable[[], int | None]) -> Iterator[Event]:
        """Runs a frozen prefix on the rows that the cache lacks, so that training can skip it."""
        if (cut := self._cut) and self._freezes_alike():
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

    def validation_examples(self) -> Examples:
        """Returns the validation samples' examples. With folds, each is for the member that holds it out."""
        examples = self.examples(self.validation)
        if self._holdout.members == 1:
            return examples
        return OutOfFold(self.preprocessing, self._holdout, self._labelled)(examples, self.validation)

    def close(self) -> None:
        """Stops using the cached features, so that the cache may evict them."""
        if self._features:
            self._features.close()
            self._features = None

    def start_trainer(self, threads: int | None, state: Arrays) -> None:
        """Makes the trainer, which resumes from `state` if there is any. A follower gets the leader's."""
        by_member, scratch = self._examples_by_member(), self.assignment.scratch
        self._examples = with_training_windows(self.preprocessing, self.training, by_member, scratch)
        self._make_trainer(threads, state)
        if self.mesh:
            replicas.share_state(self.mesh, self.trainer)

    def set_threads(self, threads: int | None) -> bool:
        """Moves training to this many threads, which changes no result. Returns whether it had to."""
        if threads == self._threads or self.trainer.runs_ahead:
            return False
        self.ensemble.set_states(self.trainer.weights())
        self._make_trainer(threads, self.trainer.state())
        return True

    def new_notices(self) -> list[Notice]:
        """Returns the trainer's notes since the last call."""
        sent, self._notes_sent = self._notes_sent, len(self.trainer.notes)
        return [Notice(note) for note in self.trainer.notes[sent:]]

    def _start_from(self, weights: Arrays) -> None:
        """Loads the weights of `init_from`: a plain checkpoint's into every member, or each member's own."""
        recipe = self.assignment.recipe
        for number, network in enumerate(self.ensemble.networks):
            own = renamed(of_member(weights, number, recipe.parent_members), recipe.renames)
            network.set_states(remap_weights(own, recipe.moves, network), strict=False)

    def _freezes_alike(self) -> bool:
        """Returns whether all members have the same frozen weights, so that they can share their features."""
        first, *others = (network.named_states() for network in self.ensemble.networks)
        names = frozen_names(self.network, self.settings.freeze)
        return all(np.array_equal(first[name].storage, own[name].storage) for own in others for name in names)

    def _examples_by_member(self) -> list[Examples]:
        timeline = self.preprocessing.timeline
        training = shortened(timeline, self.training, self.settings.seed) if timeline else self.training
        if self._holdout.members == 1:
            return [self.examples(training, for_training=True)]
        shared, picks = self.examples(training), self.training.picks
        return [
            member_examples(self.preprocessing, shared, own, np.searchsorted(picks, own.picks))
            for own, _ in self._holdout.folds(self._labelled)
        ]

    def _new_trainer(self, threads: int | None) -> AnyTrainer:
        settings, members = self.settings, self._holdout.members
        if members == 1:
            return self._member_trainer(0, settings.seed, None, settings.device, threads)
        rows = max(len(examples.row_numbers()) for examples in self._examples)
        return EnsembleTrainer(
            [partial(self._member_trainer, n, member_seed(settings.seed, n), rows) for n in range(members)],
            # Replicas exchange gradients over one mesh, so their members must take turns.
            side_by_side=not self.mesh and is_small(self._trained(0), min(rows, settings.batch_size)),
            device=settings.device,
            threads=threads,
            precision=self._precision,
        )

    def _trained(self, member: int) -> Network:
        """Returns what a member's step runs: its network, or what is left of that after the frozen prefix."""
        network = self.ensemble.networks[member]
        return Suffix(replace(self._cut, network=network)) if self._cut and self._features else network

    def _trainer_class(self) -> Callable[..., Trainer]:
        parts = self.settings.micro_batches
        if self.mesh:
            return partial(Replica, self.mesh, micro_batches=parts)
        return partial(AccumulatingTrainer, micro_batches=parts) if parts > 1 else Trainer

    def _member_trainer(
        self, member: int, seed: int, epoch_rows: int | None, device: str | Session, threads: int | None
    ) -> Trainer:
        settings, objective = self.settings, self.assignment.recipe.objective
        return self._trainer_class()(
            self._trained(member),
            self._examples[member],
            loss={name: (loss, weight * settings.loss_weight) for name, (loss, weight) in objective.items()},
            batch_size=settings.batch_size,
            seed=seed,
            epoch_rows=epoch_rows,
            shuffle=settings.shuffle,
            # Features are kept at full length, and the batches must not depend on whether they found room.
            length_buckets=settings.length_buckets and not self._cut,
            freeze=settings.freeze,
            augmenter=augmenter_for(settings, self.preprocessing),
            device=device,
            threads=threads,
            precision=self._precision,
            prediction_rows=batch_size_for(self.preprocessing),
            **vars(make_controls(settings, settings.extensions)),
        )

    def _make_trainer(self, threads: int | None, state: Arrays) -> None:
        settings, trainer = self.settings, self._new_trainer(threads)
        if self._precision != settings.precision:
            trainer.notes.append(f"This device has no {settings.precision}, so the job goes on in fp32.")
        if settings.device == "auto" and (gpus := find_gpus()).problem and not gpus.found:
            trainer.notes.append(f"This job trains on the CPU. {gpus.problem}")
        if state:
            trainer.restore(state)
        self.trainer, self._threads = trainer, threads
