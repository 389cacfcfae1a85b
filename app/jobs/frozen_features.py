"""Feeds a network with a frozen prefix from that prefix's features, which are computed once for each row."""

import gc
import json
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import lru_cache, partial

import numpy as np
import PIL
from numpy.typing import NDArray

from app import __version__
from app.common.folder_cache import FolderCache
from app.data.dataset import Dataset, Rows
from app.jobs.controls import augmenter_for
from app.jobs.feature_cache import CachedFeatures, CacheFullError
from app.jobs.messages import Assignment, Event, FeatureProgress, FeaturesReady, Notice
from app.jobs.spec import JobSettings
from app.learning.preprocessing import Preprocessing
from app.learning.samples import Samples
from app.learning.target_encoding import target_encoded_inputs
from engine.backends import open_backend
from engine.backends.base import Backend
from engine.kernels.dtypes import Precision
from engine.layers.network import Network
from engine.train.examples import Examples, Windows
from engine.train.frozen_prefix import Cut, FeatureExtractor, Prefix, Suffix, find_cut
from engine.train.frozen_prefix.digests import digest

_BATCHES_PER_BLOCK = 8  # A block is what is in memory at once, and what a kill can lose.
_SECONDS_BETWEEN_REPORTS = 0.2


def find_frozen_prefix(network: Network, settings: JobSettings, preprocessing: Preprocessing) -> Cut | None:
    """Returns where to cut the network, if a frozen prefix gives a row the same features in every epoch."""
    if network.terms:  # They may read any layer.
        return None
    if preprocessing.continues_text:  # Its passages move from one epoch to the next.
        return None
    augmenter = augmenter_for(settings, preprocessing)
    windowed = {name for name, encoder in preprocessing.inputs.items() if encoder.windowed}
    varying = {*(augmenter.images if augmenter else ()), *windowed, *target_encoded_inputs(preprocessing)}
    # The cache has one entry for each row, and a clip may have many windows.
    varying |= {name for name, each in preprocessing.inputs.items() if each.features[0].is_audio}
    return find_cut(network, settings.freeze, varying)


class FrozenFeatures:
    """Fills a cut's entries in the feature cache, and keeps them from eviction until it is closed."""

    def __init__(
        self, cut: Cut, assignment: Assignment, dataset: Dataset, preprocessing: Preprocessing
    ) -> None:
        self._cut, self._assignment = cut, assignment
        self._dataset, self._preprocessing = dataset, preprocessing
        self.suffix = Suffix(cut)
        self.replaced_inputs = {name for each in cut.prefixes for name in each.inputs} - {*self.suffix.inputs}
        """The replaced inputs need no encoding, since only their features are read."""
        self._entries: list[tuple[Prefix, CachedFeatures]] = []
        self._held = ExitStack()

    def fill(
        self, rows: Rows, precision: Precision, threads: Callable[[], int | None]
    ) -> Generator[Event, None, bool]:
        """Computes the features that the cache lacks of some sorted rows. Returns whether it has room."""
        opened = lru_cache(1)(partial(open_backend, self._assignment.settings.device, precision=precision))
        is_accelerator = opened(first_threads := threads()).is_accelerator

        def backend() -> Backend:  # On the CPU, it changes with the job's share of the cores.
            return opened(first_threads if is_accelerator else threads())

        is_cached = False
        try:
            self._entries = [(prefix, self._open_entry(prefix, backend())) for prefix in self._cut.prefixes]
            yield from self._fill_entries(rows, backend)
            is_cached = True
        except (CacheFullError, OSError) as error:
            cause = f"Their features cannot be kept ({error})." if isinstance(error, OSError) else error
            yield Notice(f"The frozen layers run again in every epoch, which is slower. {cause}")
        yield from map(Notice, backend().notes)
        opened.cache_clear()
        gc.collect()  # A GPU's memory is free again before the trainer budgets it.
        return is_cached

    def examples(self, others: Examples, samples: Samples) -> Examples:
        """Returns the suffix's examples, given the samples' other inputs and their targets."""
        inputs = {name: each for name, each in others.inputs.items() if name in self.suffix.inputs}
        for prefix, entry in self._entries:
            for link, table in zip(prefix.features, entry.tables, strict=True):
                inputs[self.suffix.feature_inputs[link]] = _row_windows(table, samples.rows)
        return replace(others, inputs=inputs)

    def close(self) -> None:
        self._held.close()

    def _open_entry(self, prefix: Prefix, backend: Backend) -> CachedFeatures:
        """Returns the entry that is named by the dataset and a hash of all else that decides the features."""
        recipe = json.dumps([asdict(self._preprocessing.inputs[name]) for name in prefix.inputs])
        key = digest(
            prefix.digest, recipe, backend.name, backend.target.precision, __version__, PIL.__version__
        )
        cache = FolderCache(self._assignment.feature_cache or self._assignment.scratch / "features")
        name, shapes = f"{self._assignment.dataset.name}-{key}", list(prefix.features.values())
        return CachedFeatures(cache, name, len(self._dataset), shapes, self._held)

    def _fill_entries(self, rows: Rows, backend: Callable[[], Backend]) -> Iterator[Event]:
        computed, total, due = 0, len(rows) * len(self._entries), 0.0
        for prefix, entry in self._entries:
            for count in self._fill_entry(prefix, entry, rows, backend):
                computed += count
                if time.monotonic() >= due:
                    due = time.monotonic() + _SECONDS_BETWEEN_REPORTS
                    missing = sum(len(each.missing(rows)) for _, each in self._entries)
                    yield FeatureProgress((total - missing) // len(self._entries), len(rows))
        yield FeaturesReady(-(-computed // len(self._entries)), len(rows))

    def _fill_entry(
        self, prefix: Prefix, entry: CachedFeatures, rows: Rows, backend: Callable[[], Backend]
    ) -> Iterator[int]:
        extractor = FeatureExtractor(self._cut.network, prefix, backend())

        def compute(block: Rows) -> list[NDArray[np.float32]]:
            nonlocal extractor
            if extractor.backend is not backend():
                extractor = FeatureExtractor(self._cut.network, prefix, backend())
            encoders = {name: self._preprocessing.inputs[name] for name in prefix.inputs}
            inputs = {name: encoder.encode_rows(self._dataset, block) for name, encoder in encoders.items()}
            self._dataset.release_pages()
            return extractor(inputs, block)

        return entry.fill(rows, compute, _BATCHES_PER_BLOCK * extractor.batch_size)


def _row_windows(table: NDArray[np.float32], rows: Rows) -> Windows:
    """Returns some rows of a table with no copy, each as a window over the table's first two axes."""
    length = table.shape[1]
    return Windows(table.reshape(-1, *table.shape[2:]), rows * length, length)
