"""The batch source for a network with a frozen prefix: its features, computed once for each row."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, replace

import numpy as np
import PIL
from numpy.typing import NDArray

from app import __version__
from app.common.folder_cache import FolderCache
from app.data.dataset import Dataset, Rows
from app.data.scanning import release_pages
from app.jobs.feature_cache import CachedFeatures
from app.jobs.messages import Assignment, FeatureProgress, FeaturesReady
from app.learning.preprocessing import Preprocessing
from app.learning.samples import Samples
from engine.backends.base import Backend
from engine.train.examples import Examples, Windows
from engine.train.frozen_prefix import Cut, FeatureExtractor, Prefix, Suffix
from engine.train.frozen_prefix.digests import digest

_BATCHES_PER_BLOCK = 8  # A block is what is in memory at once, and what a kill can lose.
_SECONDS_BETWEEN_REPORTS = 0.2


class FrozenFeatures:
    """Holds a cut's entries in the cache until `held` is closed. Raises NoRoomError or OSError."""

    def __init__(
        self,
        cut: Cut,
        assignment: Assignment,
        dataset: Dataset,
        preprocessing: Preprocessing,
        backend: Callable[[], Backend],
        held: ExitStack,
    ) -> None:
        """`backend` gives the one to compute on, which changes with the job's share of the cores."""
        self._cut, self._dataset, self._preprocessing, self._backend = cut, dataset, preprocessing, backend
        self.suffix = Suffix(cut)
        self.replaced_inputs = {name for each in cut.prefixes for name in each.inputs} - {*self.suffix.inputs}
        """The inputs that need no encoding, since only their features are read."""
        cache = FolderCache(assignment.feature_cache or assignment.scratch / "features")
        self._entries = []
        for prefix in cut.prefixes:
            name, shapes = f"{assignment.dataset.name}-{self._key(prefix)}", list(prefix.features.values())
            self._entries.append((prefix, CachedFeatures(cache, name, len(dataset), shapes, held)))

    def fill(self, rows: Rows) -> Iterator[FeatureProgress | FeaturesReady]:
        """Computes the features that the cache lacks of some sorted rows, and reports as it goes."""
        computed, total, due = 0, len(rows) * len(self._entries), 0.0
        for prefix, entry in self._entries:
            for count in self._fill(prefix, entry, rows):
                computed += count
                if time.monotonic() >= due:
                    due = time.monotonic() + _SECONDS_BETWEEN_REPORTS
                    missing = sum(len(each.missing(rows)) for _, each in self._entries)
                    yield FeatureProgress((total - missing) // len(self._entries), len(rows))
        yield FeaturesReady(-(-computed // len(self._entries)), len(rows))

    def examples(self, others: Examples, samples: Samples) -> Examples:
        """Returns the suffix's examples, given the samples' other inputs and their targets."""
        inputs = {name: each for name, each in others.inputs.items() if name in self.suffix.inputs}
        for prefix, entry in self._entries:
            for link, table in zip(prefix.features, entry.tables, strict=True):
                inputs[self.suffix.feature_inputs[link]] = _picked(table, samples.rows)
        return replace(others, inputs=inputs)

    def _key(self, prefix: Prefix) -> str:
        """Returns a hash of all that decides a row's features, the dataset aside."""
        recipe = json.dumps([asdict(self._preprocessing.inputs[name]) for name in prefix.inputs])
        backend = self._backend()
        return digest(
            prefix.digest, recipe, backend.name, backend.target.precision, __version__, PIL.__version__
        )

    def _fill(self, prefix: Prefix, entry: CachedFeatures, rows: Rows) -> Iterator[int]:
        extractor = FeatureExtractor(self._cut.network, prefix, self._backend())

        def compute(block: Rows) -> list[NDArray[np.float32]]:
            nonlocal extractor
            if extractor.backend is not self._backend():
                extractor = FeatureExtractor(self._cut.network, prefix, self._backend())
            encoders = {name: self._preprocessing.inputs[name] for name in prefix.inputs}
            inputs = {name: encoder.encode_rows(self._dataset, block) for name, encoder in encoders.items()}
            release_pages(self._dataset.columns[0].values)  # All columns are in one file.
            return extractor(inputs)

        return entry.fill(rows, compute, _BATCHES_PER_BLOCK * extractor.batch_size)


def _picked(table: NDArray[np.float32], rows: Rows) -> Windows:
    """Returns some rows of a table with no copy, each as a window over the table's first two axes."""
    length = table.shape[1]
    return Windows(table.reshape(-1, *table.shape[2:]), rows * length, length)
